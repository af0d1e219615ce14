// A thread's 32 points of a 64 x 64 tile on the ordinary cores: four adjacent rows, and eight columns.
constexpr int SLOTS = 4, SHARERS = 8;
constexpr int slot_of(int e) { return e >> 3; }
inline u32 row_of(int slot) { return warp_row() + (lane() >> 3) * 4 + slot; }
inline u32 column_of(int e) { return (e & 7) * 8 + (lane() & 7); }
