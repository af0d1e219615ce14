// cuBLASLt, as plain loops. With `EMULATOR_NO_ALGORITHMS` set, it offers no algorithm for anything.
// `EMULATOR_PRODUCTS` is the number of products that it runs before it refuses those it has offered.
// `EMULATOR_BLAS` is the CUDA release that it was built for, such as 13000.
#include <climits>
#include <cmath>
#include <cstring>

#include "emulator.h"

namespace {

enum { SUCCESS = 0, NOT_SUPPORTED = 15 };
enum Type { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };
enum { PLAIN = 1, BIAS = 4, GELU = 32 };

struct Operation {
    int compute;
    Type scale;
    int32_t transposes[2] = {0, 0};
    uint32_t epilogue = PLAIN;
    uint64_t bias = 0;
};

struct Layout {
    Type type;
    uint64_t rows, columns;
    int64_t pitch;
    int32_t count = 1;
    int64_t batch_stride = 0;

    size_t size() const { return type == F64 ? 8 : type == F32 ? 4 : 2; }
    size_t bytes() const { return ((count - 1) * batch_stride + (columns - 1) * pitch + rows) * size(); }
};

struct Preference {
    uint64_t workspace = 0;
    uint32_t reductions = 7, alignments[4] = {256, 256, 256, 256};
};

// The algorithm remembers what it was promised.
struct Heuristic {
    union { uint64_t data[8]; Preference promised; };
    size_t workspace;
    int state;
};

template <class T> int set(T& field, const void* value, size_t bytes) {
    REQUIRE(bytes == sizeof field);
    return memcpy(&field, value, bytes), SUCCESS;
}

float from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }
uint32_t to_bits(float x) { return __builtin_bit_cast(uint32_t, x); }

double read(Type type, const char* start, size_t at) {
    if (type == F64) return ((const double*)start)[at];
    if (type == F32) return ((const float*)start)[at];
    return type == F16 ? (float)((const _Float16*)start)[at] : from_bits((uint32_t)((const uint16_t*)start)[at] << 16);
}

void write(Type type, char* start, size_t at, double x) {
    const uint32_t bits = to_bits(x);
    if (type == F64) ((double*)start)[at] = x;
    else if (type == F32) ((float*)start)[at] = x;
    else if (type == F16) ((_Float16*)start)[at] = (float)x;
    else ((uint16_t*)start)[at] = x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// One factor of the batch, as `lines` runs of `depth` values.
std::vector<double> unpack(const Operation& operation, const Layout& layout, const char* start, bool is_deep, size_t lines, size_t depth) {
    std::vector<double> values;
    for (size_t line = 0; line < lines; line++) {
        for (size_t k = 0; k < depth; k++) {
            const double x = read(layout.type, start, is_deep ? line * layout.pitch + k : k * layout.pitch + line);
            values.push_back(operation.compute == COMPUTE_TF32 ? from_bits((to_bits(x) + 0x1000) & ~0x1FFFu) : x);
        }
    }
    return values;
}

void multiply(Operation operation, Layout a, Layout b, Layout d, uint64_t left, uint64_t right, uint64_t result) {
    const size_t depth = operation.transposes[0] ? a.rows : a.columns;
    const char *const first = resolve(left, a.bytes()), *const second = resolve(right, b.bytes());
    const char* const bias = operation.epilogue & BIAS ? resolve(operation.bias, d.rows * d.size()) : nullptr;
    char* const out = resolve(result, d.bytes());
    for (int64_t n = 0; n < d.count; n++) {
        const auto rows = unpack(operation, a, first + n * a.batch_stride * a.size(), operation.transposes[0], d.rows, depth);
        const auto columns = unpack(operation, b, second + n * b.batch_stride * b.size(), !operation.transposes[1], d.columns, depth);
        for (size_t j = 0; j < d.columns; j++) {
            for (size_t i = 0; i < d.rows; i++) {
                double x = bias ? read(d.type, bias, i) : 0;
                for (size_t k = 0; k < depth; k++) x += rows[i * depth + k] * columns[j * depth + k];
                if (operation.epilogue & GELU) x *= 0.5 + 0.5 * tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
                write(d.type, out, n * d.batch_stride + j * d.pitch + i, x);
            }
        }
    }
}

void validate(const Operation& operation, const Layout& a, const Layout& b, const Layout& d) {
    const bool turns_a = operation.transposes[0], turns_b = operation.transposes[1];
    REQUIRE((turns_a ? a.columns : a.rows) == d.rows && (turns_b ? b.rows : b.columns) == d.columns);
    REQUIRE((turns_a ? a.rows : a.columns) == (turns_b ? b.columns : b.rows));
    REQUIRE(a.count == d.count && b.count == d.count && d.count > 0 && d.count <= 65535);
    REQUIRE(a.type == b.type && (d.type == a.type || (d.type == F32 && a.size() == 2)));
    REQUIRE((operation.compute == COMPUTE_64F) == (a.type == F64) && operation.scale == (a.type == F64 ? F64 : F32));
    REQUIRE(operation.compute != COMPUTE_TF32 || a.type == F32);
    REQUIRE(!(operation.epilogue & BIAS) || (operation.bias != 0 && d.type == a.type));
}

}  // namespace

extern "C" {

size_t cublasLtGetCudartVersion() { return setting("EMULATOR_BLAS", 12000); }
int cublasLtCreate(void** handle) { return require_context(), *handle = &device, SUCCESS; }

int cublasLtMatmulDescCreate(Operation** operation, int compute, Type scale) { return *operation = new Operation{compute, scale}, SUCCESS; }
int cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, SUCCESS; }

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t bytes) {
    if (attribute == 7) return set(operation->epilogue, value, bytes);
    if (attribute == 8) return set(operation->bias, value, bytes);
    REQUIRE(attribute == 3 || attribute == 4);
    return set(operation->transposes[attribute - 3], value, bytes);
}

int cublasLtMatrixLayoutCreate(Layout** layout, Type type, uint64_t rows, uint64_t columns, int64_t pitch) {
    REQUIRE(rows > 0 && columns > 0 && pitch >= (int64_t)rows);
    return *layout = new Layout{type, rows, columns, pitch}, SUCCESS;
}
int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, SUCCESS; }

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t bytes) {
    REQUIRE(attribute == 5 || attribute == 6);
    return attribute == 5 ? set(layout->count, value, bytes) : set(layout->batch_stride, value, bytes);
}

int cublasLtMatmulPreferenceCreate(Preference** preference) { return *preference = new Preference, SUCCESS; }
int cublasLtMatmulPreferenceDestroy(Preference* preference) { return delete preference, SUCCESS; }

int cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size_t bytes) {
    if (attribute == 1) return set(preference->workspace, value, bytes);
    if (attribute == 3) return set(preference->reductions, value, bytes);
    REQUIRE(attribute >= 5 && attribute <= 8);
    return set(preference->alignments[attribute - 5], value, bytes);
}

int cublasLtMatmulAlgoGetHeuristic(void*, Operation* operation, Layout* a, Layout* b, Layout*, Layout* d,
                                   Preference* preference, int, Heuristic* found, int* count) {
    validate(*operation, *a, *b, *d);
    if (getenv("EMULATOR_NO_ALGORITHMS")) return NOT_SUPPORTED;
    found->promised = *preference;
    found->state = SUCCESS;
    return *count = 1, SUCCESS;
}

int cublasLtMatmul(void*, Operation* operation, const void* alpha, uint64_t left, Layout* a, uint64_t right, Layout* b,
                   const void* beta, uint64_t, Layout*, uint64_t result, Layout* d, const Preference* promised,
                   uint64_t workspace, size_t workspace_bytes, void* stream) {
    TAKE_TURN;
    validate(*operation, *a, *b, *d);
    REQUIRE(read(operation->scale, (const char*)alpha, 0) == 1 && read(operation->scale, (const char*)beta, 0) == 0);
    REQUIRE(left % promised->alignments[0] == 0 && right % promised->alignments[1] == 0 && result % promised->alignments[3] == 0);
    REQUIRE(workspace_bytes >= promised->workspace && resolve(workspace, workspace_bytes));
    static long products_left = setting("EMULATOR_PRODUCTS", LONG_MAX);
    if (products_left-- <= 0) return log_event("refuse matmul"), NOT_SUPPORTED;
    log_event("matmul " + std::to_string(operation->epilogue));
    return enqueue(stream, [=, operation = *operation, a = *a, b = *b, d = *d] { multiply(operation, a, b, d, left, right, result); }), SUCCESS;
}
}
