// The draws of `Rng`, which is SplitMix64, as flags that say which lie below a limit.
//
// A draw that would round to 1 is thrown away, so that all later ones move up. That is rare. So `draw` writes its flags as
// if it never happened, and counts, and `mend` writes them again from the first such draw on.

struct Draws {
    u64 len, span, below, refused, state;
    u8* flags;
    u32* counts;
    // The block's draws.
    u64 first, end;

    Draws(const u64* w) : len(w[0]), span(w[1]), below(w[2]), refused(w[3]), state(w[4] ? *(const u64*)w[4] : w[5]), flags((u8*)w[6]), counts((u32*)w[7]) {
        first = blockIdx.x * span, end = least(first + span, len);
    }

    u64 state_after(u64 draws) const { return state + draws * 0x9E3779B97F4A7C15ull; }

    u64 operator[](u64 n) const {
        u64 x = state_after(n + 1);
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
        x = (x ^ x >> 27) * 0x94D049BB133111EBull;
        return x ^ x >> 31;
    }
};

// Gives the sum of all threads' values, and sets `before` to that of the earlier threads.
inline u32 block_sum(u32 x, u32& before) {
    __shared__ u32 board[256];
    u32 total = before = 0;
    if (!__syncthreads_or(x)) return 0;
    board[threadIdx.x] = x;
    __syncthreads();
    for (u32 at = 0; at < 256; at++) total += board[at], before += at < threadIdx.x ? board[at] : 0;
    return total;
}

// A span is a multiple of 8.
template <class> inline void draw(const u64* w) {
    const Draws draws(w);
    u32 count = 0, before;
    for (u64 at = draws.first + 8 * threadIdx.x; at < draws.end; at += 8 * 256) {
        Pack<u8, 8> flags;
        UNROLL for (int l = 0; l < 8; l++) {
            const u64 x = draws[at + l];
            flags.v[l] = x < draws.below;
            if (x >= draws.refused && at + l < draws.end) count++;
        }
        if (at + 8 <= draws.end) *(Pack<u8, 8>*)(draws.flags + at) = flags;
        else UNROLL for (int l = 0; l < 8; l++) if (at + l < draws.end) draws.flags[at + l] = flags.v[l];
    }
    count = block_sum(count, before);
    if (threadIdx.x == 0) draws.counts[blockIdx.x] = count;
}

// The last block also takes the draws that are still missing, and leaves the new state.
template <class> inline void mend(const u64* w) {
    const Draws draws(w);
    u32 count = 0, before;
    for (u32 block = threadIdx.x; block <= blockIdx.x; block += 256) count += draws.counts[block];
    const u32 refused = block_sum(count, before), own = draws.counts[blockIdx.x];
    if (refused > 0 && own == 0) {
        for (u64 at = draws.first + threadIdx.x; at < draws.end; at += 256) draws.flags[at - refused] = draws[at] < draws.below;
    } else if (refused > 0) {
        const u64 each = (draws.span + 255) / 256, first = draws.first + threadIdx.x * each, end = least(first + each, draws.end);
        count = 0;
        for (u64 at = first; at < end; at++) count += draws[at] >= draws.refused;
        block_sum(count, before);
        for (u64 at = first, to = first - (refused - own) - before; at < end; at++)
            if (draws[at] < draws.refused) draws.flags[to++] = draws[at] < draws.below;
    }
    if (draws.end == draws.len && threadIdx.x == 0) {
        u64 at = draws.len;
        for (u64 to = draws.len - refused; to < draws.len; at++)
            if (draws[at] < draws.refused) draws.flags[to++] = draws[at] < draws.below;
        *(u64*)w[8] = draws.state_after(at);
    }
}
