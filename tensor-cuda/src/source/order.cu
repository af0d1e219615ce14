// Sorting and searching. `T` is f64, i64 or u64.

// An integer that sorts as NumPy sorts the value: both zeros alike, and NaN last.
inline i64 rank(i64 x) { return x; }
inline i64 rank(u64 x) { return x ^ 1ull << 63; }
inline i64 rank(f64 x) {
    const i64 magnitude = __double_as_longlong(fabs(x));
    return x != x ? 0x7FFFFFFFFFFFFFFF : x < 0 ? -magnitude : magnitude;
}

// The first of `0..count` at which `is_before` fails.
template <class Test> inline u64 partition_point(u64 count, Test is_before) {
    u64 low = 0;
    while (low < count) {
        const u64 middle = low + (count - low) / 2;
        if (is_before(middle)) low = middle + 1; else count = middle;
    }
    return low;
}

#define EACH(at, count) \
    for (u64 at = blockIdx.x * (u64)blockDim.x + threadIdx.x; at < (count); at += gridDim.x * (u64)blockDim.x)

// Sorts runs of `width` elements of each line. An element's place is the number of those that precede it.
template <class T> inline void sort_runs(const u64* w) {
    const u64 count = w[0], len = w[1], width = w[2], flip = w[3];
    const T* const values = (const T*)w[4];
    i64 *const keys = (i64*)w[5], *const positions = (i64*)w[6];
    EACH(at, count) {
        const u64 position = at % len, start = position / width * width, line = at - position;
        const i64 key = rank(values[at]) ^ flip;
        u64 place = line + start;
        for (u64 other = start; other < least(start + width, len); other++) {
            const i64 theirs = rank(values[line + other]) ^ flip;
            place += theirs < key || (theirs == key && other < position);
        }
        keys[place] = key;
        positions[place] = position;
    }
}

// Merges neighbouring runs. Each element finds its place by a search of the other run.
template <class T> inline void merge_runs(const u64* w) {
    const u64 count = w[0], len = w[1], width = w[2];
    const i64 *const keys = (const i64*)w[3], *const positions = (const i64*)w[4];
    i64 *const merged_keys = (i64*)w[5], *const merged_positions = (i64*)w[6];
    EACH(at, count) {
        const u64 position = at % len, run = position / width, line = at - position;
        const u64 other = least((run ^ 1) * width, len);
        const i64 key = keys[at], *const theirs = keys + line + other;
        const u64 before = partition_point(least(width, len - other), [&](u64 n) {
            return theirs[n] < key || (theirs[n] == key && (run & 1));
        });
        const u64 place = at - (run & 1) * width + before;
        merged_keys[place] = key;
        merged_positions[place] = positions[at];
    }
}

// The edges in rising order. Falling ones are read from the other end.
template <class T> struct Edges {
    const T* values;
    u64 len;
    bool falls;

    Edges(const u64* w) : values((const T*)w[1]), len(w[2]) {
        falls = w[3] && len > 0 && rank(values[0]) > rank(values[len - 1]);
    }
    i64 operator[](u64 n) const { return rank(values[falls ? len - 1 - n : n]); }
};

// Gives each edge zero if it is in order with the next, and else its position less the number of edges.
template <class T> inline void find_disorder(const u64* w) {
    const Edges<T> edges(w);
    EACH(at, w[0]) {
        const u64 n = edges.falls ? edges.len - 2 - at : at;
        ((i64*)w[4])[at] = at + 1 < edges.len && edges[n] > edges[n + 1] ? at - edges.len : 0;
    }
}

template <class T> inline void search(const u64* w) {
    const Edges<T> edges(w);
    const bool is_right = w[4];
    EACH(at, w[0]) {
        const i64 key = rank(((const T*)w[5])[at]);
        const u64 below = partition_point(edges.len, [&](u64 n) { return is_right ? edges[n] <= key : edges[n] < key; });
        ((i64*)w[6])[at] = edges.falls ? edges.len - below : below;
    }
}
