// Quantised tensors. Each format decodes element `n` of a block, whose layout the CPU's `quantized/formats.rs` explains.

// Every block has an even size, so its scales are aligned.
inline f32 half_at(const u8* at) { return widen(*(const f16*)at); }

struct Q8_0 {
    static constexpr u32 LEN = 32, BYTES = 34;
    static f32 decode(const u8* block, u32 n) { return half_at(block) * (i8)block[2 + n]; }
};

struct Q4_0 {
    static constexpr u32 LEN = 32, BYTES = 18;
    static f32 decode(const u8* block, u32 n) { return half_at(block) * ((block[2 + n % 16] >> n / 16 * 4 & 15) - 8); }
};

struct Q5_0 {
    static constexpr u32 LEN = 32, BYTES = 22;
    static f32 decode(const u8* block, u32 n) {
        const int low = block[6 + n % 16] >> n / 16 * 4 & 15, high = block[2 + n / 8] >> n % 8 & 1;
        return half_at(block) * (low + 16 * high - 16);
    }
};

template <bool HAS_FIFTHS> struct WithOffsets {
    static constexpr u32 LEN = 256, BYTES = HAS_FIFTHS ? 176 : 144;
    static f32 decode(const u8* block, u32 n) {
        const u32 group = n / 32;
        const u8* const six = block + 4 + group % 4;
        const int scale = group < 4 ? six[0] & 63 : (six[8] & 15) | six[0] >> 6 << 4;
        const int offset = group < 4 ? six[4] & 63 : six[8] >> 4 | six[4] >> 6 << 4;
        const int low = block[BYTES - 128 + group / 2 * 32 + n % 32] >> group % 2 * 4 & 15;
        const int high = HAS_FIFTHS ? block[16 + n % 32] >> group & 1 : 0;
        return half_at(block) * (scale * (low + 16 * high)) - half_at(block + 2) * offset;
    }
};
typedef WithOffsets<false> Q4_K;
typedef WithOffsets<true> Q5_K;

struct Q6_K {
    static constexpr u32 LEN = 256, BYTES = 210;
    static f32 decode(const u8* block, u32 n) {
        const u32 side = n / 128, quarter = n / 32 % 4;
        const int low = block[64 * side + n % 64] >> quarter / 2 * 4 & 15;
        const int high = block[128 + 32 * side + n % 32] >> 2 * quarter & 3;
        return half_at(block + 208) * ((i8)block[192 + n / 16] * (low + 16 * high - 32));
    }
};

// As `Place`, for reading.
template <class F> struct Encoded {
    u64 blocks, element;
    bool is_inside;

    Encoded(u64 start, u64 number, bool inside = true) : blocks(start), element(number), is_inside(inside) {}
    Encoded axis(u64 at, u64 size, u64 stride) const { return Encoded(blocks, element + at * stride, is_inside && at < size); }

    f32 read() const {
        if (!is_inside) return 0;
        return F::decode((const u8*)__cvta_global_to_generic(blocks + element / F::LEN * F::BYTES), element % F::LEN);
    }
};

