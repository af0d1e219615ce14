// What a kernel that was compiled for the host shares with the emulated driver.
#pragma once

struct Index { unsigned x, y; };

struct Machine {
    Index thread, block, threads, blocks;
    void (*meet_block)();
    unsigned long long (*exchange)(unsigned long long value, unsigned step);
};

// Exported as `kernel` by each compiled source.
struct Kernel {
    void (*run)(Machine*, const void* words);
    unsigned long words;
    unsigned most_threads;
};
