// The part of CUDA C++ that generated kernels use, for g++. It includes no system header, to compile quickly.
#include "machine.h"

static Machine* machine;

#define __global__
// Blocks run one at a time.
#define __shared__ static
#define __launch_bounds__(threads, ...) return_type_of_kernel(); static const unsigned most_threads = threads; static void
#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->threads)
#define gridDim (machine->blocks)

inline void __syncthreads() { machine->meet_block(); }

template <class T> inline T __shfl_xor_sync(unsigned, T x, unsigned step) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &x, sizeof x);
    bits = machine->exchange(bits, step);
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}

inline unsigned __shfl_sync(unsigned, unsigned x, unsigned lane) { return machine->gather(x)[lane]; }

inline unsigned __ballot_sync(unsigned, bool x) {
    const unsigned long long* const all = machine->gather(x);
    unsigned bits = 0;
    for (unsigned lane = 0; lane < 32; lane++) bits |= all[lane] << lane;
    return bits;
}

inline bool __syncthreads_or(bool x) {
    static bool any;
    __syncthreads(), any = false, __syncthreads(), any |= x, __syncthreads();
    return any;
}

inline void __syncwarp() { machine->gather(0); }

#define __ffs __builtin_ffs
#define __clz __builtin_clz
#define __popc __builtin_popcount
#define __fdividef(x, y) ((x) / (y))
#define quick_exp __builtin_expf
#define quick_tanh __builtin_tanhf

inline unsigned thread_anew() { return threadIdx.x; }
inline char* shared_start() { return machine->shared; }
// As on a GPU, a kernel's own shared memory need not start at a multiple of 1024.
#define __cvta_generic_to_shared(pointer) ((const char*)(pointer) - machine->shared + 16)
inline void copy_chunk(unsigned to, unsigned long long from, bool is_present) { machine->start_copy(to - 16, (char*)from, 16, is_present); }
inline void copy_word(unsigned to, unsigned long long from, bool is_present) { machine->start_copy(to - 16, (char*)from, 4, is_present); }
inline void end_batch() { machine->end_batch(); }
template <int PENDING> inline void await_own_batches() { machine->await_batches(PENDING); }
template <bool TURNED> inline void load_four(unsigned* words, unsigned row) { machine->load_matrices(words, row - 16, TURNED); }

// With `EMULATOR_FAULTY_WGMMA=1`, the form that would use `wgmma` is miscompiled.
inline void emulate_mma(float* c, const unsigned* a, const unsigned* b, bool is_brain) {
    machine->multiply(c, a, b, is_brain);
#ifdef FAULTY
    c[3] += 1;
#endif
}

// Threads take turns, and only at barriers.
template <class T> inline T atomicAdd(T* to, T x) { const T old = *to; *to = old + x; return old; }
inline unsigned atomicCAS(unsigned* to, unsigned old, unsigned x) { const unsigned seen = *to; if (seen == old) *to = x; return seen; }

#define __cvta_global_to_generic(address) (address)
#define __umul64hi(x, y) (unsigned long long)((unsigned __int128)(x) * (y) >> 64)
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
inline float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_half(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

#define FUNCTION(name, parameters, arguments) \
    static inline float name parameters(float) { return __builtin_##name##f arguments; } \
    static inline double name parameters(double) { return __builtin_##name arguments; }
#define ONE(T) (T x)
#define TWO(T) (T x, T y)
#define THREE(T) (T x, T y, T z)
#define UNARY(name) FUNCTION(name, ONE, (x))
namespace maths {
UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sin) UNARY(cos)
UNARY(tan) UNARY(tanh) UNARY(erf) UNARY(erfc) UNARY(floor) UNARY(ceil) UNARY(rint)
UNARY(log10) UNARY(cbrt) UNARY(sinh) UNARY(cosh) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(asinh) UNARY(acosh)
UNARY(atanh) UNARY(lgamma) UNARY(trunc) FUNCTION(atan2, TWO, (x, y)) FUNCTION(hypot, TWO, (x, y))
FUNCTION(fmod, TWO, (x, y)) FUNCTION(fmax, TWO, (x, y)) FUNCTION(fmin, TWO, (x, y)) FUNCTION(pow, TWO, (x, y)) FUNCTION(fma, THREE, (x, y, z))
}
using namespace maths;

// Follows the source.
template <class Words> static Kernel describe(void (*)(Words), void (*run)(Machine*, const void*), unsigned threads) {
    return {run, sizeof(Words) / 8, threads};
}
template <class Words> static inline void start(void (*run)(Words), const void* words) { run(*(const Words*)words); }
#define EXPORT_KERNEL \
    extern "C" Kernel kernel() { \
        return describe(run, [](Machine* given, const void* words) { machine = given; start(run, words); }, most_threads); \
    }
