// Stand-ins for the CUDA driver, NVRTC and cuBLASLt, which run a GPU's work on the host. x86-64 Linux only.
//
// They are stricter than the real ones where they can be, and abort on a misuse.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "machine.h"

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "emulator: %s needs %s\n", __func__, #condition), abort()))

// The device does one thing at a time.
extern std::recursive_mutex device;
#define TAKE_TURN std::lock_guard<std::recursive_mutex> turn(device)

// Device addresses carry this tag, which makes the host fault on them.
constexpr uint64_t TAG = 0x5A5Aull << 48;

// The host's address for a range, which must lie in one allocation.
char* resolve(uint64_t address, size_t bytes);

// Runs work now, or adds it to the stream's graph if that is being captured.
void enqueue(void* stream, std::function<void()> work);

// Runs work only when another stream waits for it. Its own stream must have waited for another since the last such work.
void defer(void* stream, std::function<void()> work);

void require_context();

// The number in an environment variable, or else the usual one.
long setting(const char* name, long usual);

void run_grid(const Kernel& kernel, Index blocks, unsigned threads, unsigned shared_bytes, const void* words);

// Gives each lane of a warp the 32 bytes of all, until the next such call.
struct Offer { uint64_t words[4]; };
const Offer* share(const Offer& own);

// Gives the machine a block's shared memory, full of poison, and the instructions that work on it.
void start_block(Machine& machine, unsigned shared_bytes);

// With `EMULATOR_IDLE=1` nothing is computed, so that work of any size can be bound and counted.
bool is_idle();

// What the tests can ask about, through a file that `EMULATOR_LOG` names.
void log_event(const std::string& event);
