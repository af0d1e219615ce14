// What every kernel starts with. NVRTC has no headers, so it stands alone.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define UNROLL _Pragma("unroll")

// The sizes, strides, addresses and numbers of one launch. They are unsigned, so arithmetic on them wraps.
template <int N> struct Words { u64 w[N]; };
template <class Each, int N> struct Launches { Each of[N]; };

// Types that are stored in one form and computed in another.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct flag { u8 bits; };

#ifdef __CUDA_ARCH__
inline f32 from_half(u16 bits) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
inline u16 to_half(f32 x) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; }
#endif
// Lets a kernel index its argument where that lies.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif
#if __CUDA_ARCH__ >= 800
inline u16 to_brain(f32 x) { u16 bits; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; }
#else
inline u16 to_brain(f32 x) {
    const u32 bits = __float_as_uint(x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
#endif

template <class T> inline T widen(T x) { return x; }
inline f32 widen(f16 x) { return from_half(x.bits); }
inline f32 widen(bf16 x) { return __uint_as_float((u32)x.bits << 16); }
inline bool widen(flag x) { return x.bits != 0; }

template <class S, class T> inline S narrow(T x) { return x; }
template <> inline f16 narrow<f16, f32>(f32 x) { return {to_half(x)}; }
template <> inline bf16 narrow<bf16, f32>(f32 x) { return {to_brain(x)}; }
template <> inline flag narrow<flag, bool>(bool x) { return {x}; }

// Rust's `as` from a float to an integer.
template <class I, class T> inline I saturate(T x, I low, I high) {
    return x != x ? 0 : x <= (T)low ? low : x >= (T)high ? high : (I)x;
}

template <class T> inline T least(T x, T y) { return x < y || x != x ? x : y; }
template <class T> inline T greatest(T x, T y) { return x > y || x != x ? x : y; }

template <class T> inline T logistic(T x) {
    const T decay = exp(-fabs(x));
    return (x < 0 ? decay : 1) / (1 + decay);
}

// A closed gate gives zero even at minus infinity.
template <class T> inline T gated(T x, T gate) { return fmax(x, T(-1e30)) * gate; }

inline bool is_minus_one(i64 x) { return x == -1; }
inline bool is_minus_one(u64) { return false; }

inline u64 integer_power(u64 base, u64 bits) {
    u64 result = 1;
    for (; bits != 0; bits >>= 1, base *= base)
        if (bits & 1) result *= base;
    return result;
}

inline i64 integer_power(i64 x, i64 y) {
    return y < 0 && x != 1 && x != -1 ? 0 : integer_power((u64)x, y < 0 ? -(u64)y : (u64)y);
}

// These two take the steps of the IR's `function/gamma.rs`. As templates, they cost nothing where they are not used.
template <class T> inline T polygamma_of_positive(T n, T x) {
    const T bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
    T sum = 0;
    for (; x < 12 + n; x += 1) sum += pow(1 / x, n + 1);
    const T power = pow(1 / x, n);
    sum += 0.5 * power / x + (n == 0 ? -log(x) : power / n);
    T term = 0.5 * (n + 1) * power / (x * x);
    UNROLL for (int k = 2; k <= 16; k += 2) {
        sum += bernoulli[k / 2 - 1] * term;
        term *= (k + n) * (k + n + 1) / ((k + 1) * (k + 2) * x * x);
    }
    for (T k = 1; k <= n; k += 1) sum *= -k;
    return -sum;
}

template <class N, class T> inline T polygamma(N order, T at) {
    const f64 n = rint((f64)order), x = at, nan = __longlong_as_double(0x7FF8000000000000);
    if (!(n >= 0 && n <= 100)) return nan;
    if (!(x < 0)) return polygamma_of_positive(n, x);
    const f64 sign = (int)n % 2 == 0 ? 1 : -1;
    if (x == floor(x)) return sign > 0 || x - x != 0 ? nan : __longlong_as_double(0x7FF0000000000000);
    return polygamma_of_positive(n, x - floor(x)) +
           sign * (polygamma_of_positive(n, 1 - x) - polygamma_of_positive(n, ceil(x) - x));
}

inline u64 floor_quotient(i64 x, i64 by) { return x / by - (x % by < 0); }
inline u64 floor_remainder(i64 x, i64 by) { return x % by + (x % by < 0 ? by : 0); }

inline void add_atomically(f32* to, f32 x) { atomicAdd(to, x); }
inline void add_atomically(f64* to, f64 x) { atomicAdd(to, x); }
inline void add_atomically(i32* to, i32 x) { atomicAdd(to, x); }
inline void add_atomically(u32* to, u32 x) { atomicAdd(to, x); }
inline void add_atomically(u64* to, u64 x) { atomicAdd(to, x); }
inline void add_atomically(i64* to, i64 x) { atomicAdd((u64*)to, (u64)x); }

// A narrow integer is changed through the word around it. Allocations are whole words.
template <class Narrow> inline void add_atomically(Narrow* to, Narrow x) {
    u32* const word = (u32*)((u64)to & ~3ull);
    const u32 shift = ((u64)to & 3) * 8, mask = ((1u << 8 * sizeof(Narrow)) - 1) << shift;
    for (u32 seen = *word, old = ~seen; seen != old;) {
        old = seen;
        seen = atomicCAS(word, old, (old & ~mask) | ((old + ((u32)x << shift)) & mask));
    }
}

// The value of the thread whose lane differs by `step`.
template <class T> inline T exchange(T x, u32 step) { return (T)__shfl_xor_sync(~0u, (i32)x, step); }
inline f32 exchange(f32 x, u32 step) { return __shfl_xor_sync(~0u, x, step); }
inline f64 exchange(f64 x, u32 step) { return __shfl_xor_sync(~0u, x, step); }
inline i64 exchange(i64 x, u32 step) { return __shfl_xor_sync(~0u, x, step); }
inline u64 exchange(u64 x, u32 step) { return __shfl_xor_sync(~0u, (i64)x, step); }

// Adjacent elements, which move in one instruction.
template <class S, int N> struct alignas(sizeof(S) * N < 16 ? sizeof(S) * N : 16) Pack { S v[N]; };

// An element of a tensor. Outside the tensor, it reads as zero and ignores writes.
template <class S> struct Place {
    u64 address;
    bool is_inside;

    Place(u64 origin, u64 offset, bool inside = true) : address(origin + offset * sizeof(S)), is_inside(inside) {}
    Place axis(u64 at, u64 size, u64 stride) const { return Place(address, at * stride, is_inside && at < size); }

    template <class T> T* pointer() const { return (T*)__cvta_global_to_generic(address); }
    template <class T = S> T read() const {
        T x = {};
        if (is_inside) x = *pointer<T>();
        return x;
    }
    template <class T> void write(const T& x) const { if (is_inside) *pointer<T>() = x; }
    void add(S x) const { if (is_inside) add_atomically(pointer<S>(), x); }
};

// A loop in which the threads of the whole grid share some positions.
#define EACH(at, count) \
    for (u64 at = blockIdx.x * (u64)blockDim.x + threadIdx.x; at < (count); at += gridDim.x * (u64)blockDim.x)
