// Find the tiles that a packet of 64 queries can skip.
//
// Let a be the packet's centre and b the tile's. A query q skips the tile if its reach misses the ball
// around b, or if a plane across the line from a to b lies between them:
//
//     min over the tile's y of (y.b - y.a)  -  (q.b - q.a)  >  reach |b - a|.
//
// A row's product with its own centre is its lean. The other two are scores, of a group's points for
// 64 packets' centres and of its centres for their queries. Every term is moved to the safe side by
// more than its rounding, which is at most slack / 2 of the sizes of a score's bias and products.
#include "search_scores.cuh"

static_assert(QUERIES == TILE && GROUP == TILE, "packets and centres are scored as tiles");

// What is kept of each tile, in rows of GROUP floats for each group.
enum Term { BIAS, RADIUS, NORM, SHIFT, LEAN, N_TERMS };

// A block of TILE threads finds the centre and the terms of one tile, and for each of its rows
// the lean and the way to the centre.
extern "C" __global__ void __launch_bounds__(TILE)
describe_tiles(const unsigned short* halves, double slack, unsigned short* centres, float* leans, float* ways,
               float* terms) {
    __shared__ double farthest[TILE];
    constexpr int WIDTH = 16 * STEPS;
    const long long tile = blockIdx.x, slot = thread_number();
    unsigned short* centre = centres + tile * WIDTH;
    for (int column = threadIdx.x; column < WIDTH; column += TILE) {
        float sum = 0;
        for (int row = 0; row < TILE; row++) sum += half_value(halves[(tile * TILE + row) * WIDTH + column]);
        centre[column] = half_bits(rounded_to_half(sum / TILE));
    }
    __syncthreads();
    double lean = 0, square = 0, norm = 0, away = 0;
#pragma unroll 4
    for (int column = 0; column < WIDTH; column++) {
        const double x = half_value(halves[slot * WIDTH + column]), c = half_value(centre[column]);
        lean += x * c, square += x * x, norm += c * c, away += (x - c) * (x - c);
    }
    leans[slot] = lean - slack * (square + norm);
    ways[slot] = sqrt(away) * (1 + 0x1p-20), farthest[threadIdx.x] = away;
    __syncthreads();
    if (threadIdx.x) return;
    for (int row = 1; row < TILE; row++) away = fmax(away, farthest[row]);
    float* own = terms + tile / GROUP * N_TERMS * GROUP + tile % GROUP;
    const double radius = own[RADIUS * GROUP] = sqrt(away) * (1 + 0x1p-12);
    const double bias = own[BIAS * GROUP] = (norm * (1 - slack) - radius * radius * (1 + slack)) / 2;
    own[NORM * GROUP] = norm * (1 + 2 * slack) + slack * radius * radius;
    own[SHIFT * GROUP] = -bias - slack * (norm + radius * radius);
    own[LEAN * GROUP] = norm * (1 - 2 * slack);  // of the centre itself
}

// Four floats for each query: its bar as it now stands, the reach of that, its lean, and how far from
// the centre its whole packet reaches. A block takes one packet.
extern "C" __global__ void __launch_bounds__(QUERIES)
note_reaches(const float* lists, int length, int size, const float* norms, const float* leans,
             const float* ways, float* reaches) {
    __shared__ float extents[QUERIES];
    const long long slot = thread_number();
    const float bar = lists[2 * (slot * length + size - 1)];
    const float reach = sqrt(fmax(2.0 * bar + norms[slot], 0.0)) * (1 + 0x1p-20);
    extents[threadIdx.x] = ways[slot] + reach;
    __syncthreads();
    float extent = 0;
    for (int row = 0; row < QUERIES; row++) extent = fmaxf(extent, extents[row]);
    ((float4*)reaches)[slot] = make_float4(bar, reach, leans[slot], extent);
}

// For each packet, and each group from first_step to end_step away from its home, a bit for every tile
// that some query cannot skip. A block takes 64 packets and one group. It adds the tiles of scores that
// it makes to n_scored.
extern "C" __global__ void __launch_bounds__(32 * WARPS, 2)
mark_tiles(const unsigned* __restrict__ query_fragments, int n_packets, const long long* __restrict__ homes,
           const float* __restrict__ reaches, const unsigned* __restrict__ packet_centres,
           const float* __restrict__ packet_terms, const unsigned* __restrict__ point_fragments,
           const float* __restrict__ point_leans, int n_tiles, const unsigned* __restrict__ tile_centres,
           const float* __restrict__ tile_terms, int first_step, int end_step, unsigned long long* masks,
           unsigned long long* n_scored) {
    // By packet and tile: the part of the plane's test that no query changes, and |b - a|.
    __shared__ __align__(8) float offsets[GROUP][GROUP + 2];
    __shared__ __align__(8) float spans[GROUP][GROUP + 2];
    __shared__ unsigned char is_near[GROUP];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, g = lane / 4, t = lane % 4;
    const int n_sets = (n_packets + GROUP - 1) / GROUP, n_groups = (n_tiles + GROUP - 1) / GROUP;
    const int set = blockIdx.x % n_sets, group = blockIdx.x / n_sets;
    auto is_due = [&](int packet) {
        if (packet >= n_packets) return false;
        const int step = home_tile(homes, packet, n_tiles) / GROUP ^ group;
        return first_step <= step && step < end_step;
    };
    if (!__syncthreads_or(is_due(set * GROUP + threadIdx.x % GROUP))) return;
    const uint4* own_centres = (const uint4*)packet_centres + set * PACKET_LOADS + lane;
    const uint4* centres = (const uint4*)tile_centres + group * TILE_LOADS + lane;
    const float* terms = tile_terms + (long long)group * N_TERMS * GROUP;
    const float2* centre_biases = (const float2*)(terms + BIAS * GROUP) + t;
    Scores scores;

    for (int place = warp; place < GROUP; place += WARPS) {
        const long long tile = min(group * GROUP + place, n_tiles - 1);
        score_tile(own_centres, (const uint4*)point_fragments + tile * TILE_LOADS + lane,
                   (const float2*)point_leans + tile * 32 + t, scores);
        const float shift = terms[SHIFT * GROUP + place];
#pragma unroll
        for (int row = 0; row < 2 * STRIPS; row++) {
            float least = UNBOUNDED;
#pragma unroll
            for (int i = 0; i < TILE / 4; i++) least = fminf(least, scores[row / 2][i / 2][row % 2 * 2 + i % 2]);
            least = fminf(least, __shfl_xor_sync(ALL_LANES, least, 1));
            least = fminf(least, __shfl_xor_sync(ALL_LANES, least, 2));
            if (t == 0) offsets[8 * row + g][place] = least + shift;
        }
    }
    __syncthreads();

    // Most packets are ruled out whole, as one query at the centre that reaches as far as any does.
    score_tile(own_centres, centres, centre_biases, scores);
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
        if (row % WARPS != warp) continue;
        const int place = 8 * row + g, packet = set * GROUP + place;
        const float* own = packet_terms + set * N_TERMS * GROUP + place;
        const float norm = own[NORM * GROUP], lean = own[LEAN * GROUP];
        const float extent = reaches[4 * min(packet, n_packets - 1) * QUERIES + 3];
        int near = 0;
#pragma unroll
        for (int i = 0; i < TILE / 4; i++) {
            const int column = i / 2 * 8 + 2 * t + i % 2;
            const float score = scores[row / 2][i / 2][row % 2 * 2 + i % 2];
            const float square = norm + terms[NORM * GROUP + column] + 2 * (score - terms[BIAS * GROUP + column]);
            const float span = spans[place][column] = sqrtf(fmaxf(square, 0));
            near |= score + lean - extent * span <= -offsets[place][column];
        }
        near |= __shfl_xor_sync(ALL_LANES, near, 1);
        near |= __shfl_xor_sync(ALL_LANES, near, 2);
        if (t) continue;
        const bool due = is_due(packet);
        is_near[place] = due && near;
        if (due && !near) masks[(long long)packet * n_groups + group] = 0;
    }
    __syncthreads();

    int n_near = 0;
    for (int place = 0; place < GROUP; place++) {
        if (!is_near[place] || n_near++ % WARPS != warp) continue;
        const int packet = set * GROUP + place;
        score_tile((const uint4*)query_fragments + packet * PACKET_LOADS + lane, centres, centre_biases, scores);
        float4 own[2 * STRIPS];
#pragma unroll
        for (int row = 0; row < 2 * STRIPS; row++) own[row] = ((const float4*)reaches)[packet * QUERIES + 8 * row + g];
        unsigned words[2] = {};
#pragma unroll
        for (int i = 0; i < TILE / 4; i++) {
            const int column = i / 2 * 8 + 2 * t + i % 2;
            const float offset = offsets[place][column], span = spans[place][column];
            const float radius = terms[RADIUS * GROUP + column];
            bool wanted = false;
#pragma unroll
            for (int row = 0; row < 2 * STRIPS; row++) {
                const float score = scores[row / 2][i / 2][row % 2 * 2 + i % 2];
                const float bar = own[row].x, reach = own[row].y, lean = own[row].z;
                wanted |= (score - reach * radius <= bar) & (score + lean - reach * span <= -offset);
            }
            words[i / 8] |= unsigned(wanted) << (i / 2 % 4 * 8 + i % 2);
        }
        const unsigned long long wanted = (unsigned long long)__reduce_or_sync(ALL_LANES, words[1] << 2 * t) << 32 |
                                          __reduce_or_sync(ALL_LANES, words[0] << 2 * t);
        if (lane == 0) masks[(long long)packet * n_groups + group] = wanted & tiles_in(group, n_tiles);
    }
    if (threadIdx.x == 0) atomicAdd(n_scored, (unsigned long long)(GROUP + WARPS + n_near));
}

// The tiles that mark_tiles has marked for each packet. A warp takes one packet.
extern "C" __global__ void count_marks(const unsigned long long* masks, int n_packets, const long long* homes,
                                       int n_tiles, int first_step, int end_step, int* visits) {
    const int packet = thread_number() / 32, n_groups = (n_tiles + GROUP - 1) / GROUP;
    if (packet >= n_packets) return;
    const int home = home_tile(homes, packet, n_tiles) / GROUP;
    int count = 0;
    for (int step = first_step + threadIdx.x % 32; step < end_step; step += 32)
        if ((home ^ step) < n_groups) count += __popcll(masks[(long long)packet * n_groups + (home ^ step)]);
    for (int gap = 16; gap; gap /= 2) count += __shfl_xor_sync(ALL_LANES, count, gap);
    if (threadIdx.x % 32 == 0) visits[packet] = count;
}
