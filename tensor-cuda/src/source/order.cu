// Searching, and the order that sorting shares with it. `T` is f64, i64 or u64.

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
