// What a kernel that was compiled for the host shares with the emulated driver.
#pragma once

struct Index { unsigned x, y, z; };

struct Machine {
    Index thread, block, threads, blocks;
    void (*meet_block)();
    unsigned long long (*exchange)(unsigned long long value, unsigned step);
    // Gives each lane the values of all 32.
    const unsigned long long* (*gather)(unsigned long long value);
    char* shared;
    // `cp.async`: a copy of so many bytes, or of zeros. It happens only when it is awaited.
    void (*start_copy)(unsigned to, const char* from, unsigned bytes, bool is_present);
    void (*end_batch)();
    void (*await_batches)(unsigned pending);
    // `ldmatrix.x4` and `mma.sync.m16n8k16`.
    void (*load_matrices)(unsigned* words, unsigned row, bool is_transposed);
    void (*multiply)(float* c, const unsigned* a, const unsigned* b, bool is_brain);
};

// Exported as `kernel` by each compiled source.
struct Kernel {
    void (*run)(Machine*, const void* words);
    unsigned long words;
    unsigned most_threads;
};
