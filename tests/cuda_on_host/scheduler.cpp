// Runs a CUDA grid on the host: blocks one after another, and one fiber per thread.
//
// Each warp runs as far as it can before the next starts, and each lane likewise, so a missing
// barrier shows as a wrong result in one of the two orders.
#include "scheduler.h"

#include <cstdlib>
#include <cstring>
#include <ucontext.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace host {

int lane;
Word block_serial;
char* dynamic_shared;

namespace {

constexpr int MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = (128 << 10) + 320;  // odd, so stacks do not share cache sets
constexpr Word GARBAGE = 0xFFF7DEADFFBFDEADull;    // NaN as a double and as a float

enum Outcome { FINISHED, DEADLOCK, OUTSIDE_OWN_MASK, TRAPPED };

struct Fiber {
    void* resume[5];
    bool started;
    dim3 index;
    unsigned mask;
    Word value;
};

// Sets of lanes, as bit masks.
struct Warp { unsigned live, runnable, meeting; };

Fiber fibers[MAX_THREADS], scheduler;
Warp warps[MAX_THREADS / 32];
Fiber* fiber;
Warp* warp;
Word brought[32];
unsigned woken;
Votes counting, counted;
Body body;
void** arguments;
Outcome outcome;

void thread_main();

// ucontext only starts a fiber: later switches avoid the system call that it makes.
[[gnu::noinline]] void jump(Fiber& to) {
    if (to.started) __builtin_longjmp(to.resume, 1);
    static char* stacks = static_cast<char*>(malloc(MAX_THREADS * STACK_BYTES));
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stacks + (&to - fibers) * STACK_BYTES, 0, STACK_BYTES};
    makecontext(&start, thread_main, 0);
    setcontext(&start);
}

[[gnu::noinline]] void switch_fiber(Fiber& from, Fiber& to) {
    from.started = true;
    if (!__builtin_setjmp(from.resume)) jump(to);
}

void thread_main() {
    for (;;) {
        body(arguments);
        warp->live &= ~(1u << lane);
        switch_fiber(*fiber, scheduler);
    }
}

// Wakes each group of lanes whose live members all wait under one mask.
void wake_meetings(Fiber* lanes) {
    for (unsigned left = warp->meeting; left;) {
        const unsigned mask = lanes[__builtin_ctz(left)].mask;
        unsigned present = 0;
        for (int l = 0; l < 32; l++) present |= unsigned(left >> l & 1 && lanes[l].mask == mask) << l;
        left &= ~present;
        if (present == (mask & warp->live)) warp->runnable |= present;
    }
    woken = warp->runnable;
    warp->meeting &= ~woken;
    for (int l = 0; l < 32; l++) brought[l] = woken >> l & 1 ? lanes[l].value : GARBAGE;
}

void run_warp(int number, bool reverse) {
    warp = warps + number;
    Fiber* lanes = fibers + 32 * number;
    warp->runnable = warp->live;
    while (warp->runnable && !outcome) {
        lane = reverse ? 31 - __builtin_clz(warp->runnable) : __builtin_ctz(warp->runnable);
        warp->runnable &= ~(1u << lane);
        fiber = lanes + lane;
        threadIdx = fiber->index;
        switch_fiber(scheduler, *fiber);
        if (!warp->runnable && warp->meeting) wake_meetings(lanes);
    }
    if (warp->meeting && !outcome) outcome = DEADLOCK;
}

void run_block(int n_threads, bool reverse) {
    const int n_warps = (n_threads + 31) / 32;
    for (int w = 0; w < n_warps; w++) {
        const int n_lanes = n_threads - 32 * w;
        warps[w] = {n_lanes >= 32 ? ~0u : (1u << n_lanes) - 1, 0, 0};
    }
    do {  // one pass per __syncthreads
        counting = {0, 0};
        for (int w = 0; w < n_warps; w++) run_warp(reverse ? n_warps - 1 - w : w, reverse);
        counted = counting;
    } while (counted.yes + counted.no && !outcome);
}

dim3 position(Word i, dim3 shape) {
    return {unsigned(i % shape.x), unsigned(i / shape.x % shape.y), unsigned(i / shape.x / shape.y)};
}

void fail(Outcome why) {
    outcome = why;
    switch_fiber(*fiber, scheduler);
}

}  // namespace

Meeting meet_warp(unsigned mask, Word value) {
    if (!(mask >> lane & 1)) fail(OUTSIDE_OWN_MASK);
    fiber->mask = mask;
    fiber->value = value;
    warp->meeting |= 1u << lane;
    switch_fiber(*fiber, scheduler);
    return {brought, mask & woken};
}

Votes meet_block(bool vote) {
    ++(vote ? counting.yes : counting.no);
    switch_fiber(*fiber, scheduler);
    return counted;
}

void trap() { fail(TRAPPED); }

extern "C" int run_grid(Body kernel, void** values, const dim3* shape, size_t shared, int reverse) {
    body = kernel, arguments = values, gridDim = shape[0], blockDim = shape[1], outcome = FINISHED;
    const int n_threads = blockDim.x * blockDim.y * blockDim.z;
    const Word n_blocks = Word(gridDim.x) * gridDim.y * gridDim.z;
    for (int t = 0; t < n_threads; t++) fibers[t].index = position(t, blockDim);
    dynamic_shared = static_cast<char*>(malloc(shared));
    for (Word b = 0; b < n_blocks && !outcome; b++) {
        blockIdx = position(reverse ? n_blocks - 1 - b : b, gridDim);
        block_serial++;
        memset(dynamic_shared, 0xFF, shared);
        run_block(n_threads, reverse);
    }
    free(dynamic_shared);
    if (outcome)
        for (Fiber& stuck : fibers) stuck.started = false;
    return outcome;
}

}  // namespace host
