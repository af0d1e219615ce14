// Runs a grid: one block at a time, with a fibre for each thread.
//
// A warp runs as far as it can before the next one starts, and the order of warps and lanes changes from block to
// block. So a kernel that lacks a barrier reads stale values, and one whose threads miss a barrier aborts.
#include "emulator.h"

namespace {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = (128 << 10) + 192;

enum State { FRESH, READY, AT_EXCHANGE, AT_BARRIER, DONE };

struct Fibre {
    void* stack_pointer;
    State state;
    Offer offer;
};

Fibre fibres[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
Offer offers[32];
void* scheduler;
Machine machine;
const Kernel* running;
const void* arguments;

extern "C" void switch_stack(void** from, void* to);
asm(R"(
    .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

Fibre& pause(State state) {
    Fibre& fibre = fibres[machine.thread.x];
    fibre.state = state;
    switch_stack(&fibre.stack_pointer, scheduler);
    return fibre;
}

void meet_block() { pause(AT_BARRIER); }

unsigned long long exchange(unsigned long long value, unsigned step) {
    REQUIRE(step < 32);
    const Offer& other = share({value, step})[(machine.thread.x % 32) ^ step];
    REQUIRE(other.words[1] == step);
    return other.words[0];
}

const unsigned long long* gather(unsigned long long value) {
    static unsigned long long values[32];
    const Offer* const all = share({value});
    for (unsigned lane = 0; lane < 32; lane++) values[lane] = all[lane].words[0];
    return values;
}

void begin() {
    running->run(&machine, arguments);
    pause(DONE);
}

void resume(unsigned thread) {
    Fibre& fibre = fibres[thread];
    if (fibre.state == FRESH) {
        // Six registers to pop, then `begin`, then the slot of its return address.
        void** top = (void**)(stacks[thread] + STACK_BYTES);
        top[-1] = nullptr;
        top[-2] = (void*)begin;
        fibre.stack_pointer = top - 8;
    }
    machine.thread.x = thread;
    switch_stack(&scheduler, fibre.stack_pointer);
}

// Runs a warp up to a barrier or its end, and says which.
State run_warp(unsigned first, unsigned flip) {
    Fibre* const warp = fibres + first;
    for (;;) {
        for (unsigned lane = 0; lane < 32; lane++) resume(first + (lane ^ flip));
        for (unsigned lane = 0; lane < 32; lane++) REQUIRE(warp[lane].state == warp[0].state);
        if (warp[0].state != AT_EXCHANGE) return warp[0].state;
        for (unsigned lane = 0; lane < 32; lane++) offers[lane] = warp[lane].offer;
    }
}

void run_block(bool is_reversed) {
    const unsigned warps = machine.threads.x / 32;
    for (unsigned thread = 0; thread < machine.threads.x; thread++) fibres[thread].state = FRESH;
    for (State reached = READY; reached != DONE;) {
        for (unsigned n = 0; n < warps; n++) {
            const State state = run_warp(32 * (is_reversed ? warps - 1 - n : n), is_reversed ? 31 : 0);
            REQUIRE(n == 0 || state == reached);
            reached = state;
        }
    }
}

}  // namespace

const Offer* share(const Offer& own) {
    fibres[machine.thread.x].offer = own;
    pause(AT_EXCHANGE);
    return offers;
}

void run_grid(const Kernel& kernel, Index blocks, unsigned threads, unsigned shared_bytes, const void* words) {
    static unsigned count;
    machine = {{}, {}, {threads, 1, 1}, blocks, meet_block, exchange, gather};
    running = &kernel;
    arguments = words;
    for (unsigned z = blocks.z; z-- > 0;) {
        for (unsigned y = 0; y < blocks.y; y++) {
            for (unsigned x = blocks.x; x-- > 0;) {
                machine.block = {x, y, z};
                start_block(machine, shared_bytes);
                run_block(__builtin_parity(count++));
            }
        }
    }
}
