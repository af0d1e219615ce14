// Fills memory with made-up elements, and compares what two forms of a kernel have left there.

enum Kind { SINGLE, BRAIN, HALF, DOUBLE, BYTES, SHORTS, INTEGERS, LONG };

// The word at a position. Halves lie in -1..1 and other floats in 0.25..1. Integers are about 200, and most flags are set.
inline u32 made_up(u64 at, u32 kind, u32 seed) {
    u32 x = ((u32)at + seed * 0x632BE5AB) * 0x9E3779B1;
    x = (x ^ x >> 15) * 0x85EBCA6B, x ^= x >> 13;
    const f32 low = (x & 0xFFFF) / 32768.f - 1, high = (x >> 16) / 32768.f - 1;
    switch (kind) {
    case SINGLE: return __float_as_uint(0.625f + 0.375f * low);
    case BRAIN: return to_brain(low) | (u32)to_brain(high) << 16;
    case HALF: return to_half(low) | (u32)to_half(high) << 16;
    case DOUBLE: return at & 1 ? 0x3FE00000 | x >> 12 : 0;
    case BYTES: return (x | x >> 1) & 0x01010101;
    case SHORTS: return (x & 0x001F001F) + 0x00C000C0;
    default: return kind == LONG && at & 1 ? 0 : (x & 31) + 192;
    }
}

inline f32 element(u32 word, u32 kind, int half) {
    const u16 bits = word >> 16 * half;
    return kind == SINGLE ? __uint_as_float(word) : kind == BRAIN ? widen(bf16{bits}) : widen(f16{bits});
}

// With no flags, it fills both. Else it sets the first flag where they differ, and the second where they have a new number.
template <class> inline void rehearse(const u64* w) {
    const u32 kind = w[1], seed = w[2];
    u32 *const one = (u32*)w[3], *const other = (u32*)w[4];
    u64* const flags = (u64*)w[5];
    EACH(at, w[0]) {
        const u32 old = made_up(at, kind, seed);
        if (!flags) {
            one[at] = other[at] = old;
        } else if (kind > HALF) {
            if (one[at] != other[at]) flags[0] = 1;
            if (one[at] != old && one[at] != 0) flags[1] = 1;
        } else for (int half = 0; half < 2; half++) {
            const f32 x = element(one[at], kind, half), y = element(other[at], kind, half);
            const bool is_number = x - x == 0;
            if (is_number ? !(fabs(x - y) <= 0.01f * fabs(x) + 1e-3f) : x != y && (x == x || y == y)) flags[0] = 1;
            if (is_number && x != 0 && one[at] != old) flags[1] = 1;
        }
    }
}
