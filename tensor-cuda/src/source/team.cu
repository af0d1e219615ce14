// The threads that share one row: `size` of them, `pitch` apart. Both are powers of two, as is the block,
// which is whole warps. All threads of a block must call `fold` and `scan` together.

template <class T> inline const T* publish(T x) {
    __shared__ T board[512];
    __syncthreads();
    board[threadIdx.x] = x;
    __syncthreads();
    return board;
}

struct Team {
    u32 pitch, size;
    // This thread's place in its team, the team's place in the block, and the teams in a block.
    u32 member, number, count;

    Team(u32 pitch_bits, u32 size_bits) : pitch(1 << pitch_bits), size(1 << size_bits) {
        member = threadIdx.x >> pitch_bits & (size - 1);
        number = (threadIdx.x & (pitch - 1)) + (threadIdx.x >> (pitch_bits + size_bits) << pitch_bits);
        count = blockDim.x >> size_bits;
    }

    // Gives every member the fold of all members' values.
    template <class T, class Combine> T fold(T x, Combine combine) const {
        const u32 end = pitch * size;
        u32 step = pitch;
        _Pragma("unroll 1") for (; step < end && step < 32; step *= 2) x = combine(x, exchange(x, step));
        if (step < end) {
            const T* const others = publish(x) + (threadIdx.x & ~(end - step));
            x = others[0];
            _Pragma("unroll 1") for (u32 at = step; at < end; at += step) x = combine(x, others[at]);
        }
        return x;
    }

    // Gives the fold of `carry` and the earlier members' values, and folds all values into `carry`.
    template <class T, class Combine> T scan(T total, T& carry, T identity, Combine combine) const {
        const u32 end = pitch * size;
        u32 step = pitch;
        T x = identity;
        _Pragma("unroll 1") for (; step < end && step < 32; step *= 2) {
            const T other = exchange(total, step);
            if (threadIdx.x & step) x = combine(x, other);
            total = combine(total, other);
        }
        if (step < end) {
            const u32 own = threadIdx.x & (end - step);
            const T* const others = publish(total) + (threadIdx.x - own);
            total = identity;
            _Pragma("unroll 1") for (u32 at = 0; at < end; at += step) {
                if (at == own) x = combine(x, total);
                total = combine(total, others[at]);
            }
        }
        x = combine(x, carry);
        carry = combine(carry, total);
        return x;
    }
};
