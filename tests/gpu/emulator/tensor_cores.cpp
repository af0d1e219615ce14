// Shared memory, the asynchronous copies into it, and the instructions of tensor cores, as the PTX manual lays them out.
#include <sys/mman.h>

#include <cstring>
#include <deque>

#include "emulator.h"

namespace {

constexpr unsigned MOST_BYTES = 256 << 10, MOST_THREADS = 1024;

struct Copy {
    char* to;
    const char* from;
    unsigned bytes;
    bool is_present;
};

const Machine* running;
unsigned len;
// For each thread. The last batch is still open.
std::deque<std::vector<Copy>> batches[MOST_THREADS];

char* at(unsigned offset, unsigned bytes) {
    REQUIRE(offset + bytes <= len && offset % bytes == 0);
    return running->shared + offset;
}

// The target is poison from here on, so that a read before the wait shows, and so does a copy that starts too early.
void start_copy(unsigned to, const char* from, unsigned bytes, bool is_present) {
    REQUIRE(!is_present || (uint64_t)from % bytes == 0);
    memset(at(to, bytes), -1, bytes);
    batches[running->thread.x].back().push_back({at(to, bytes), from, bytes, is_present});
}

void end_batch() { batches[running->thread.x].emplace_back(); }

void await_batches(unsigned pending) {
    for (auto& own = batches[running->thread.x]; own.size() > pending + 1; own.pop_front()) {
        for (const auto [to, from, bytes, is_present] : own.front()) {
            if (is_present) memcpy(to, from, bytes); else memset(to, 0, bytes);
        }
    }
}

// Lanes 8m to 8m + 7 name the rows of matrix m.
void load_matrices(unsigned* words, unsigned row, bool is_transposed) {
    const Offer* const rows = share({(uint64_t)at(row, 16)});
    const unsigned lane = running->thread.x % 32;
    for (unsigned matrix = 0; matrix < 4; matrix++) {
        const auto element = [&](unsigned row, unsigned column) -> unsigned {
            if (is_transposed) std::swap(row, column);
            return ((const uint16_t*)rows[8 * matrix + row].words[0])[column];
        };
        words[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
}

void multiply(float* c, const unsigned* a, const unsigned* b, bool is_brain) {
    Offer own = {};
    memcpy(own.words, a, 16), memcpy(own.words + 2, b, 8);
    const Offer* const all = share(own);
    const auto half = [&](unsigned lane, unsigned position) {
        uint16_t bits;
        memcpy(&bits, (const char*)all[lane].words + 2 * position, 2);
        return is_brain ? __builtin_bit_cast(float, (unsigned)bits << 16) : (float)__builtin_bit_cast(_Float16, bits);
    };
    const unsigned lane = running->thread.x % 32;
    for (unsigned n = 0; n < 4; n++) {
        const unsigned column = lane % 4 * 2 + n % 2;
        for (unsigned k = 0; k < 16; k++)
            c[n] += half(lane / 4 * 4 + k % 8 / 2, k / 8 * 4 + n / 2 * 2 + k % 2) * half(column * 4 + k % 8 / 2, 8 + k / 8 * 2 + k % 2);
    }
}

}  // namespace

void start_block(Machine& machine, unsigned shared_bytes) {
    // The memory ends within 16 bytes of an inaccessible page.
    static char* const end = [] {
        char* const start = (char*)mmap(nullptr, MOST_BYTES + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(start != MAP_FAILED && mprotect(start, MOST_BYTES, PROT_READ | PROT_WRITE) == 0);
        return start + MOST_BYTES;
    }();
    if (shared_bytes == 0) return;
    running = &machine, len = shared_bytes;
    machine.shared = end - (len + 15) / 16 * 16;
    memset(machine.shared, -1, len);
    for (unsigned thread = 0; thread < machine.threads.x; thread++) batches[thread].assign(1, {});
    machine.start_copy = start_copy, machine.end_batch = end_batch, machine.await_batches = await_batches;
    machine.load_matrices = load_matrices, machine.multiply = multiply;
}
