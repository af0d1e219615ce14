// Stable sorts of lines. Each kernel reads values, or the keys and positions that another has left, and the last one
// writes only positions. `T` is f32, i32 or u32, or a type of `order.cu`.

inline u32 key_of(u32 x) { return x; }
inline u32 key_of(i32 x) { return x ^ 1u << 31; }
inline u32 key_of(f32 x) {
    const u32 magnitude = __float_as_uint(fabs(x));
    return x != x ? ~0u : (1u << 31) + (x < 0 ? -magnitude : magnitude);
}
template <class T> inline u64 key_of(T x) { return rank(x) ^ 1ull << 63; }

template <class T> struct Lines {
    typedef decltype(key_of(T())) Key;
    // The elements that a thread takes of a block's part of a line.
    static constexpr u32 OWN = 64 / sizeof(Key), PART = 256 * OWN;

    // The points or the blocks of the launch, and the elements in a line before and after it.
    u64 count, len, new_len, setting;
    Key flip;
    const T* values;
    const Key* keys;
    const u32* positions;
    Key* new_keys;
    u32* new_positions;
    i64* result;
    u32* counts;

    Lines(const u64* w)
        : count(w[0]), len(w[1]), new_len(w[2]), setting(w[3]), flip(w[4]), values((T*)w[5]), keys((Key*)w[6]), positions((u32*)w[7]),
          new_keys((Key*)w[8]), new_positions((u32*)w[9]), result((i64*)w[10]), counts((u32*)w[11]) {}

    Key key(u64 line, u64 at) const { return values ? key_of(values[line * len + at]) ^ flip : keys[line * len + at]; }
    u32 position(u64 line, u64 at) const { return values ? at : positions[line * len + at]; }
    u64 parts() const { return (len + PART - 1) / PART; }

    void put(u64 line, u64 at, Key key, u32 position) const {
        if (at >= new_len) return;
        if (result) result[line * new_len + at] = position;
        else new_keys[line * new_len + at] = key, new_positions[line * new_len + at] = position;
    }
};

#define EACH_PART(lines) \
    for (u64 block = blockIdx.x, line, part; line = block / lines.parts(), part = block % lines.parts(), block < lines.count; block += gridDim.x)

// Sorts runs of `setting` elements. An element's place is the number of those that precede it.
template <class T> inline void sort_runs(const u64* w) {
    const Lines<T> lines(w);
    EACH(point, lines.count) {
        const u64 line = point / lines.len, at = point % lines.len, start = at / lines.setting * lines.setting;
        const auto key = lines.key(line, at);
        u64 place = start;
        for (u64 other = start; other < least(start + lines.setting, lines.len); other++) {
            const auto theirs = lines.key(line, other);
            place += theirs < key || (theirs == key && other < at);
        }
        lines.put(line, place, key, lines.position(line, at));
    }
}

// Merges neighbouring runs. Each element finds its place by a search of the other run.
template <class T> inline void merge_runs(const u64* w) {
    const Lines<T> lines(w);
    EACH(point, lines.count) {
        const u64 width = lines.setting, line = point / lines.len, at = point % lines.len, run = at / width;
        const u64 other = least((run ^ 1) * width, lines.len);
        const auto key = lines.key(line, at);
        const u64 before = partition_point(least(width, lines.len - other), [&](u64 n) {
            const auto theirs = lines.key(line, other + n);
            return theirs < key || (theirs == key && (run & 1));
        });
        lines.put(line, at - (run & 1) * width + before, key, lines.position(line, at));
    }
}

// Gives the sum of the earlier threads' values, and sets `total` to that of all.
inline u32 sum_before(u32 x, u32& total) {
    __shared__ u32 board[8];
    u32 before = 0;
    UNROLL for (u32 step = 1; step < 32; step *= 2) {
        const u32 other = exchange(x, step);
        before += threadIdx.x & step ? other : 0, x += other;
    }
    __syncthreads();
    board[threadIdx.x / 32] = x;
    __syncthreads();
    total = 0;
    UNROLL for (u32 warp = 0; warp < 8; warp++) total += board[warp], before += warp < threadIdx.x / 32 ? board[warp] : 0;
    return before;
}

// Keeps the first `setting` elements of each part's order, as they lie. The last key among them is found bit by bit.
template <class T> inline void keep_first(const u64* w) {
    typedef Lines<T> L;
    const L lines(w);
    EACH_PART(lines) {
        const u64 first = part * L::PART + threadIdx.x * L::OWN;
        const u32 own = first < lines.len ? least<u64>(lines.len - first, L::OWN) : 0;
        typename L::Key keys[L::OWN], last = 0;
        UNROLL for (u32 n = 0; n < L::OWN; n++) keys[n] = n < own ? lines.key(line, first + n) : ~last;
        const auto count_below = [&](typename L::Key limit) {
            u32 count = 0;
            UNROLL for (u32 n = 0; n < L::OWN; n++) count += keys[n] < limit;
            return count;
        };
        u32 total, equal = 0;
        for (int bit = 8 * sizeof last - 1; bit >= 0; bit--) {
            const auto raised = last | (typename L::Key)1 << bit;
            sum_before(count_below(raised), total);
            if (total <= lines.setting) last = raised;
            if (total == lines.setting) break;
        }
        UNROLL for (u32 n = 0; n < L::OWN; n++) equal += n < own && keys[n] == last;
        u32 ties = sum_before(equal, total), below = sum_before(count_below(last), total);
        const u32 room = lines.setting - total;
        UNROLL for (u32 n = 0; n < L::OWN; n++) {
            const bool is_tie = n < own && keys[n] == last;
            if (keys[n] < last || (is_tie && ties < room))
                lines.put(line, part * lines.setting + below + least(ties, room), keys[n], lines.position(line, first + n));
            below += keys[n] < last, ties += is_tie;
        }
    }
}

// A radix sort takes these two for each byte of the keys, at the shift `setting`. `counts` is [line][digit][part], and
// becomes its running sum between them.
template <class T> inline void count_digits(const u64* w) {
    typedef Lines<T> L;
    const L lines(w);
    __shared__ u32 counts[256];
    EACH_PART(lines) {
        typename L::Key keys[L::OWN];
        const u64 first = part * L::PART + threadIdx.x;
        UNROLL for (u32 n = 0; n < L::OWN; n++) keys[n] = lines.key(line, least(first + 256 * n, lines.len - 1));
        counts[threadIdx.x] = 0;
        __syncthreads();
        UNROLL for (u32 n = 0; n < L::OWN; n++) if (first + 256 * n < lines.len) atomicAdd(counts + (keys[n] >> lines.setting & 255), 1u);
        __syncthreads();
        lines.counts[(line * 256 + threadIdx.x) * lines.parts() + part] = counts[threadIdx.x];
    }
}

// Orders a part by its digit in shared memory, so that it is written in runs. Elements past the end come last.
template <class T> inline void spread_digits(const u64* w) {
    typedef Lines<T> L;
    const L lines(w);
    __shared__ typename L::Key ordered[L::PART];
    __shared__ u32 origins[L::PART], starts[8][256], moves[256];
    const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32, digit = threadIdx.x;
    EACH_PART(lines) {
        const u64 first = part * L::PART + warp * 32 * L::OWN + lane, own = (line * 256 + digit) * lines.parts() + part;
        typename L::Key keys[L::OWN];
        u32 places[L::OWN], total = 0, all;
        UNROLL for (u32 n = 0; n < L::OWN; n++) keys[n] = first + 32 * n < lines.len ? lines.key(line, first + 32 * n) : ~(typename L::Key)0;
        const u32 target = digit > 0 || part > 0 ? lines.counts[own - 1] : 0;
        UNROLL for (u32 other = 0; other < 8; other++) starts[other][digit] = 0;
        __syncthreads();
        UNROLL for (u32 n = 0; n < L::OWN; n++) {
            const u32 mine = keys[n] >> lines.setting & 255;
            u32 alike = ~0u;
            UNROLL for (u32 bit = 1; bit < 256; bit *= 2) {
                const u32 set = __ballot_sync(~0u, mine & bit);
                alike &= mine & bit ? set : ~set;
            }
            places[n] = starts[warp][mine] + __popc(alike & ((1u << lane) - 1));
            __syncwarp();
            if (alike >> lane == 1) starts[warp][mine] = places[n] + 1;
            __syncwarp();
        }
        __syncthreads();
        UNROLL for (u32 other = 0; other < 8; other++) total += starts[other][digit];
        u32 start = sum_before(total, all);
        moves[digit] = target - start;
        UNROLL for (u32 other = 0; other < 8; other++) {
            const u32 count = starts[other][digit];
            starts[other][digit] = start, start += count;
        }
        __syncthreads();
        UNROLL for (u32 n = 0; n < L::OWN; n++) {
            const u32 place = places[n] + starts[warp][keys[n] >> lines.setting & 255];
            ordered[place] = keys[n], origins[place] = lines.position(line, least(first + 32 * n, lines.len - 1));
        }
        __syncthreads();
        UNROLL for (u32 n = 0; n < L::OWN; n++) {
            const u32 at = threadIdx.x + 256 * n;
            if (part * L::PART + at < lines.len) lines.put(line, at + moves[ordered[at] >> lines.setting & 255], ordered[at], origins[at]);
        }
        __syncthreads();
    }
}
