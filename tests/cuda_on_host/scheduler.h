// What a kernel built for the host asks of the scheduler.
#pragma once

struct dim3 { unsigned x, y, z; };
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace host {

using Word = unsigned long long;
using Body = void (*)(void** arguments);

// What the lanes of a warp brought to a meeting. Absent lanes hold garbage.
struct Meeting {
    const Word* values;
    unsigned present;
};

extern int lane;
extern Word block_serial;  // differs for every block ever run
extern char* dynamic_shared;

Meeting meet_warp(unsigned mask, Word value);
struct Votes { int yes, no; };
Votes meet_block(bool vote);
void trap();

}  // namespace host
