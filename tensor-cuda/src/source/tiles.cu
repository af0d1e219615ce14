// The only code that knows about tensor cores. `HALF` is "bf16" or "f16". With `WGMMA` it is for sm_90a, and else for
// sm_80 and every later GPU.
//
// A *tile* is 64 x 64 halves in shared memory, aligned to 1024 bytes. A group multiplies a 64 x 64 matrix that it holds in
// registers by a tile.

constexpr u32 TILE = 64 * 64 * 2;

// A thread's 32 elements of a 64 x 64 matrix: element `e` is at (row_of(slot_of(e)), column_of(e)).
struct Sums { f32 v[32]; };
// The same elements, two to a word.
struct Halves { u32 v[16]; };

// The rows that a thread has a part of, and the threads that share each.
constexpr int SLOTS = 2, SHARERS = 4;
constexpr int slot_of(int e) { return e >> 1 & 1; }
inline u32 row_of(int slot) { return warp_row() + (lane() >> 2) + slot * 8; }
inline u32 column_of(int e) { return (e >> 2) * 8 + (lane() & 3) * 2 + (e & 1); }

// Where eight elements of a row lie. This is the hardware's 128-byte swizzle, and it also avoids bank conflicts.
inline u32 chunk_at(u32 tile, u32 row, u32 chunk) { return tile + row * 128 + ((chunk ^ (row & 7)) << 4); }

#ifdef __CUDA_ARCH__
// These start a copy of 16 or 4 aligned bytes, or of zeros.
inline void copy_chunk(u32 to, u64 from, bool is_present) {
    asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(to), "l"(from), "r"((int)is_present));
}
inline void copy_word(u32 to, u64 from, bool is_present) {
    asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, p; }" ::"r"(to), "l"(from), "r"((int)is_present));
}
inline void end_batch() { asm volatile("cp.async.commit_group;"); }
template <int PENDING> inline void await_own_batches() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

template <bool TURNED> inline void load_four(u32* r, u32 at) {
    if (TURNED) asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
    else asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
}

inline void multiply_fragments(f32* c, const u32* a, const u32* b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

inline u32 two_halves(f32 low, f32 high) {
    u32 both;
    asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}

// Products go between begin() and finish(), and nothing else may touch their operands there. Call settle() on each
// Sums before begin(), unless its first product is `fresh`, and again after finish().
inline void settle(Sums& s) { UNROLL for (int e = 0; e < 32; e++) asm volatile("" : "+f"(s.v[e])::"memory"); }
inline void settle(Halves& a) { UNROLL for (int e = 0; e < 16; e++) asm volatile("" : "+r"(a.v[e])::"memory"); }

// As exact as the half types.
inline f32 quick_exp(f32 x) { x *= 1.44269504f; asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
inline f32 quick_tanh(f32 x) { asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; }
#else
inline void multiply_fragments(f32* c, const u32* a, const u32* b) { emulate_mma(c, a, b, HALF[0] == 'b'); }
inline u32 two_halves(f32 low, f32 high) {
    return HALF[0] == 'b' ? to_brain(low) | (u32)to_brain(high) << 16 : to_half(low) | (u32)to_half(high) << 16;
}
template <class Matrix> inline void settle(Matrix&) {}
#endif

// The whole block waits until all but the latest PENDING batches can be read.
template <int PENDING> inline void await_batches() {
    await_own_batches<PENDING>();
#if defined(WGMMA) && defined(__CUDA_ARCH__)
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    __syncthreads();
}

// The `k`th 16 columns of a tile, or of its transpose.
template <bool TRANSPOSED> inline void load_part(u32* a, u32 tile, int k) {
    load_four<TRANSPOSED>(a, TRANSPOSED ? chunk_at(tile, 16 * k + (lane() & 7) + (lane() >> 4) * 8, warp_row() / 8 + (lane() >> 3 & 1))
                                        : chunk_at(tile, warp_row() + (lane() & 15), 2 * k + (lane() >> 4)));
}

// All of it in registers. Do not keep one across a loop: NVRTC 13.0 then lets `wgmma` overwrite it.
template <bool TRANSPOSED> inline Halves load(u32 tile) {
    Halves a;
    UNROLL for (int k = 0; k < 4; k++) load_part<TRANSPOSED>(a.v + 4 * k, tile, k);
    return a;
}

// Writes the matrix to rows of shared memory that are `pitch` apart.
inline void lay_down(const Sums& s, f32* to, u32 pitch) {
    UNROLL for (int e = 0; e < 32; e += 2)
        *(Pack<f32, 2>*)(to + row_of(slot_of(e)) * pitch + column_of(e)) = {s.v[e], s.v[e + 1]};
}

#if defined(WGMMA) && defined(__CUDA_ARCH__)
inline void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void finish() { asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

#define EIGHT(n) "+f"(s.v[n]), "+f"(s.v[n + 1]), "+f"(s.v[n + 2]), "+f"(s.v[n + 3]), "+f"(s.v[n + 4]), "+f"(s.v[n + 5]), "+f"(s.v[n + 6]), "+f"(s.v[n + 7])

// The `k`th 16 columns of a tile, or its `k`th 16 rows.
inline u64 describe(u32 tile, int k, bool are_columns) {
    return ((tile >> 4 & 0x3fff) + k * (are_columns ? 2 : 128)) | 64ull << 16 | 64ull << 32 | 1ull << 62;
}

// s += left * transpose(right), with no registers for either. If `fresh`, s = instead.
inline void multiply_tiles(Sums& s, u32 left, u32 right, bool fresh) {
    UNROLL for (int k = 0; k < 4; k++)
        asm volatile("{ .reg .pred p; setp.ne.b32 p, %34, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." HALF "." HALF " "
                     "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "
                     "%32, %33, p, 1, 1, 0, 0; }"
                     : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
                     : "l"(describe(left, k, true)), "l"(describe(right, k, true)), "r"((int)(k > 0 || !fresh)));
}

// s += a * tile, or a * transpose(tile).
template <bool TRANSPOSED> inline void multiply(Sums& s, const Halves& a, u32 tile) {
    UNROLL for (int k = 0; k < 4; k++) {
        const u64 descriptor = describe(tile, k, TRANSPOSED);
        asm volatile("{ .reg .pred p; setp.ne.b32 p, %37, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32." HALF "." HALF " "
                     "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "
                     "{%32,%33,%34,%35}, %36, p, 1, 1, %38; }"
                     : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
                     : "r"(a.v[4 * k]), "r"(a.v[4 * k + 1]), "r"(a.v[4 * k + 2]), "r"(a.v[4 * k + 3]), "l"(descriptor),
                       "r"(1), "n"(TRANSPOSED ? 0 : 1));
    }
}
#else
inline void begin() {}
inline void finish() {}

// Before sm_90 there are too few registers to keep a product's addresses from step to step.
#if __CUDA_ARCH__ < 900
inline u32 lane_anew() { return thread_anew() & 31; }
#else
inline u32 lane_anew() { return lane(); }
#endif

// The part of a product that the `k`th 16 columns of its left factor make.
template <bool TRANSPOSED> inline void multiply_part(Sums& s, const u32* a, u32 tile, int k, u32 lane) {
    UNROLL for (int n = 0; n < 4; n++) {
        u32 b[4];
        load_four<!TRANSPOSED>(b, TRANSPOSED ? chunk_at(tile, 16 * n + (lane & 7) + (lane >> 4) * 8, 2 * k + (lane >> 3 & 1))
                                             : chunk_at(tile, 16 * k + (lane & 15), 2 * n + (lane >> 4)));
        UNROLL for (int half = 0; half < 2; half++) multiply_fragments(s.v + 8 * n + 4 * half, a, b + 2 * half);
    }
}

inline void multiply_tiles(Sums& s, u32 left, u32 right, bool fresh) {
    if (fresh) s = Sums{};
    const u32 lane = lane_anew();
    UNROLL for (int k = 0; k < 4; k++) {
        u32 a[4];
        load_part<false>(a, left, k);
        multiply_part<true>(s, a, right, k, lane);
    }
}

template <bool TRANSPOSED> inline void multiply(Sums& s, const Halves& a, u32 tile) {
    const u32 lane = lane_anew();
    UNROLL for (int k = 0; k < 4; k++) multiply_part<TRANSPOSED>(s, a.v + 4 * k, tile, k, lane);
}
#endif
