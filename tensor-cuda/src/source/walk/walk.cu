// What a walk along a stream needs. The cores that it runs on give SLOTS, SHARERS and the layout of a thread's points.

// Gives each of the threads that share a row the fold of all their values.
template <class T, class Combine> inline T across_row(T x, Combine combine) {
    UNROLL for (u32 step = 1; step < SHARERS; step *= 2) x = combine(x, exchange(x, step));
    return x;
}

// The first position of the greatest or the least value. A NaN beats every number.
template <class T, bool GREATEST> struct Best {
    T value;
    u32 at;

    bool loses_to(T x) const { return (GREATEST ? x > value : x < value) || (x != x && value == value); }
    // Positions must come in order.
    void see(T x, u32 position) { if (loses_to(x)) value = x, at = position; }
    static Best of(Best x, Best y) { return x.loses_to(y.value) || (!y.loses_to(x.value) && y.at < x.at) ? y : x; }
};

template <class T, bool GREATEST> inline Best<T, GREATEST> exchange(Best<T, GREATEST> x, u32 step) {
    return {exchange(x.value, step), exchange(x.at, step)};
}

// The least and the greatest value of an `i64` or a `bool` within a tile.
struct Span {
    i64 low, high;

    static Span any() { return {-0x7FFFFFFFFFFFFFFF - 1, 0x7FFFFFFFFFFFFFFF}; }
    static Span truth(bool always, bool ever) { return {always, ever}; }
    // Sums and products of such values cannot overflow.
    bool is_modest() const { return low >= -(1ll << 31) && high <= 1ll << 31; }
};

inline Span if_modest(Span x, Span y, u64 low, u64 high) {
    return x.is_modest() && y.is_modest() ? Span{(i64)low, (i64)high} : Span::any();
}

inline Span span_Add(Span x, Span y) { return if_modest(x, y, (u64)x.low + y.low, (u64)x.high + y.high); }
inline Span span_Sub(Span x, Span y) { return if_modest(x, y, (u64)x.low - y.high, (u64)x.high - y.low); }
inline Span span_Neg(Span x) { return span_Sub({0, 0}, x); }
inline Span span_Mul(Span x, Span y) {
    const i64 a = (u64)x.low * y.low, b = (u64)x.low * y.high, c = (u64)x.high * y.low, d = (u64)x.high * y.high;
    return if_modest(x, y, least(least(a, b), least(c, d)), greatest(greatest(a, b), greatest(c, d)));
}
inline Span span_Div(Span x, Span y) { return y.low == y.high && y.low > 0 ? Span{x.low / y.low, x.high / y.low} : Span::any(); }
inline Span span_Minimum(Span x, Span y) { return {least(x.low, y.low), least(x.high, y.high)}; }
inline Span span_Maximum(Span x, Span y) { return {greatest(x.low, y.low), greatest(x.high, y.high)}; }
inline Span span_Abs(Span x) { return x.is_modest() ? span_Maximum(span_Maximum(x, span_Neg(x)), {0, 0}) : Span::any(); }
inline Span span_Lt(Span x, Span y) { return Span::truth(x.high < y.low, x.low < y.high); }
inline Span span_Le(Span x, Span y) { return Span::truth(x.high <= y.low, x.low <= y.high); }
inline Span span_Gt(Span x, Span y) { return span_Lt(y, x); }
inline Span span_Ge(Span x, Span y) { return span_Le(y, x); }
inline Span span_And(Span x, Span y) { return span_Minimum(x, y); }
inline Span span_Or(Span x, Span y) { return span_Maximum(x, y); }
inline Span span_Not(Span x) { return {1 - x.high, 1 - x.low}; }
inline Span span_Eq(Span x, Span y) { return span_And(span_Le(x, y), span_Le(y, x)); }
inline Span span_Ne(Span x, Span y) { return span_Not(span_Eq(x, y)); }
