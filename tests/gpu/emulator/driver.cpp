// The driver API, for a machine with two small GPUs.
//
// `EMULATOR_MEMORY` is the bytes that they have together, `EMULATOR_ARCHITECTURE` their compute capability, such as
// 90, and `EMULATOR_DRIVER` the driver's version, such as 12040.
//
// With `EMULATOR_SCARCE_MEMORY=1`, only every third request of a thread gets memory. By then the library has given up
// pooling and rounding, so each tensor has guard pages at its own ends, starts as poison, and is unmapped when dropped.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <memory>

#include "emulator.h"

std::recursive_mutex device;

namespace {

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200 };

constexpr size_t PAGE = 4096;
// As a float, a double or a half type, these bytes are NaN.
constexpr char POISON = -1;

// It ends within 16 bytes of an inaccessible page, and starts within a page of another.
struct Allocation {
    char* mapping;
    size_t mapped, bytes;
};

typedef std::vector<std::function<void()>> Graph;

// A real device may read the source of an upload until the stream is next awaited.
struct Upload {
    const void* source;
    std::string bytes;
};

struct Stream {
    void* context;
    Graph* capture;
    std::vector<Upload> uploads;
};

struct Module {
    Kernel kernel;
    void* context;
    unsigned shared_bytes = 0;
};

std::map<char*, Allocation> allocations;
size_t allocated;
thread_local void* context;

int most_shared_bytes() {
    const int architecture = setting("EMULATOR_ARCHITECTURE", 90);
    return (architecture == 90 || architecture == 100 ? 227 : architecture == 80 ? 163 : 99) << 10;
}

}  // namespace

void require_context() { REQUIRE(context != nullptr); }

long setting(const char* name, long usual) { return getenv(name) ? atol(getenv(name)) : usual; }

bool is_idle() {
    static const bool is_idle = setting("EMULATOR_IDLE", 0);
    return is_idle;
}

void log_event(const std::string& event) {
    static FILE* const log = getenv("EMULATOR_LOG") ? fopen(getenv("EMULATOR_LOG"), "a") : nullptr;
    if (log) fprintf(log, "%s\n", event.c_str()), fflush(log);
}

char* resolve(uint64_t address, size_t bytes) {
    char* const start = (char*)(address ^ TAG);
    auto after = allocations.upper_bound(start);
    REQUIRE(address >> 48 == TAG >> 48 && after != allocations.begin());
    --after;
    REQUIRE(start + bytes <= after->first + after->second.bytes);
    return start;
}

void enqueue(void* given, std::function<void()> work) {
    TAKE_TURN;
    Stream* const stream = (Stream*)given;
    REQUIRE(stream != nullptr && stream->context == context);
    if (stream->capture) stream->capture->push_back(work); else if (!is_idle()) work();
}

extern "C" {

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = setting("EMULATOR_DRIVER", 13990), SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = 2, SUCCESS; }
int cuDeviceGet(int* handle, int ordinal) { return *handle = ordinal, SUCCESS; }
int cuDevicePrimaryCtxRetain(void** handle, int ordinal) { return *handle = (void*)(ordinal + 1l), SUCCESS; }
int cuCtxSetCurrent(void* handle) { return context = handle, SUCCESS; }
int cuCtxGetCurrent(void** handle) { return *handle = context, SUCCESS; }
int cuGetErrorString(int, const char** text) { return *text = "emulated failure", SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    const int architecture = setting("EMULATOR_ARCHITECTURE", 90);
    // Multiprocessors, the two parts of the compute capability, and a block's shared memory.
    *value = std::map<int, int>{{16, setting("EMULATOR_PROCESSORS", 2)}, {75, architecture / 10}, {76, architecture % 10}, {97, most_shared_bytes()}}.at(attribute);
    return SUCCESS;
}

int cuStreamCreate(Stream** stream, unsigned) {
    require_context();
    return *stream = new Stream{context, nullptr, {}}, SUCCESS;
}

int cuStreamSynchronize(Stream* stream) {
    TAKE_TURN;
    REQUIRE(stream->capture == nullptr);
    for (const Upload& upload : stream->uploads) REQUIRE(memcmp(upload.source, upload.bytes.data(), upload.bytes.size()) == 0);
    stream->uploads.clear();
    return log_event("synchronize"), SUCCESS;
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
    TAKE_TURN;
    require_context();
    REQUIRE(bytes > 0);
    static const size_t capacity = setting("EMULATOR_MEMORY", 12l << 30);
    static const bool is_scarce = setting("EMULATOR_SCARCE_MEMORY", 0);
    static thread_local unsigned requests;
    if (is_scarce && ++requests % 3 != 0) return OUT_OF_MEMORY;
    if (bytes > capacity - allocated) return OUT_OF_MEMORY;
    const size_t inside = (bytes + PAGE - 1) / PAGE * PAGE, mapped = inside + 2 * PAGE;
    char* const mapping = (char*)mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(mapping != MAP_FAILED && mprotect(mapping + PAGE, inside, PROT_READ | PROT_WRITE) == 0);
    if (!is_idle()) memset(mapping + PAGE, POISON, inside);
    char* const start = mapping + PAGE + inside - (bytes + 15) / 16 * 16;
    allocations[start] = {mapping, mapped, bytes};
    allocated += bytes;
    *address = (uint64_t)start | TAG;
    return log_event("allocate"), SUCCESS;
}

int cuMemFree_v2(uint64_t address) {
    TAKE_TURN;
    require_context();
    char* const start = (char*)(address ^ TAG);
    const auto [mapping, mapped, bytes] = allocations.at(start);
    for (char* at = mapping + PAGE; at < start; at++) REQUIRE(*at == POISON || is_idle());
    for (char* at = start + bytes; at < mapping + mapped - PAGE; at++) REQUIRE(*at == POISON || is_idle());
    munmap(mapping, mapped);
    allocations.erase(start);
    allocated -= bytes;
    return log_event("free"), SUCCESS;
}

int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, Stream* stream) {
    return enqueue(stream, [=] { memset(resolve(to, bytes), value, bytes); }), SUCCESS;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Stream* stream) {
    TAKE_TURN;
    REQUIRE(stream->capture == nullptr);
    stream->uploads.push_back({from, std::string((const char*)from, bytes)});
    log_event("upload " + std::to_string(bytes));
    return enqueue(stream, [=] { memcpy(resolve(to, bytes), from, bytes); }), SUCCESS;
}

int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Stream* stream) {
    REQUIRE(stream->capture == nullptr);
    log_event("download " + std::to_string(bytes));
    if (is_idle()) memset(to, 0, bytes);
    return enqueue(stream, [=] { memcpy(to, resolve(from, bytes), bytes); }), SUCCESS;
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream* stream) {
    REQUIRE(to + bytes <= from || from + bytes <= to);
    return enqueue(stream, [=] { memcpy(resolve(to, bytes), resolve(from, bytes), bytes); }), SUCCESS;
}

// An image is a length and a shared library.
int cuModuleLoadData(Module** module, const char* image) {
    TAKE_TURN;
    require_context();
    uint64_t len;
    memcpy(&len, image, sizeof len);
    // The loader knows libraries by name and inode, so each gets a file of its own.
    static unsigned count;
    std::string path = std::string(P_tmpdir) + "/kernel-" + std::to_string(count++) + "-XXXXXX";
    const int file = mkstemp(path.data());
    REQUIRE(file >= 0 && write(file, image + sizeof len, len) == (ssize_t)len && close(file) == 0);
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    unlink(path.c_str());
    if (!library) return fprintf(stderr, "%s\n", dlerror()), INVALID_IMAGE;
    return *module = new Module{((Kernel(*)())dlsym(library, "kernel"))(), context}, SUCCESS;
}

int cuModuleGetFunction(Module** function, Module* module, const char* name) {
    REQUIRE(strcmp(name, "run") == 0);
    return *function = module, SUCCESS;
}

int cuFuncSetAttribute(Module* function, int attribute, int bytes) {
    REQUIRE(attribute == 8 && bytes <= most_shared_bytes());
    return function->shared_bytes = bytes, SUCCESS;
}

int cuLaunchKernel(Module* function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y,
                   unsigned threads_z, unsigned shared, Stream* stream, uint64_t** arguments, void** extra) {
    REQUIRE(function->context == context && threads_y == 1 && threads_z == 1 && shared <= function->shared_bytes && !extra);
    REQUIRE(x > 0 && x < 1u << 31 && y > 0 && y <= 65535 && z > 0 && z <= 65535);
    REQUIRE(threads > 0 && threads % 32 == 0 && threads <= function->kernel.most_threads);
    std::vector<uint64_t> words(arguments[0], arguments[0] + function->kernel.words);
    for (uint64_t& word : words)
        if (word >> 48 == TAG >> 48) word ^= TAG;
    log_event("launch");
    return enqueue(stream, [=] { run_grid(function->kernel, {x, y, z}, threads, shared, words.data()); }), SUCCESS;
}

int cuStreamBeginCapture_v2(Stream* stream, int mode) {
    // Only the relaxed mode lets a thread allocate meanwhile.
    REQUIRE(stream->capture == nullptr && mode == 2);
    return stream->capture = new Graph, SUCCESS;
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
    REQUIRE(stream->capture != nullptr);
    return *graph = stream->capture, stream->capture = nullptr, SUCCESS;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t) { return *executable = new Graph(*graph), SUCCESS; }
int cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

int cuGraphLaunch(Graph* graph, Stream* stream) {
    log_event("replay");
    return enqueue(stream, [steps = *graph] { for (const auto& step : steps) step(); }), SUCCESS;
}
}
