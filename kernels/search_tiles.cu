// Find the nearest candidates by half-precision products, with no matrix of distances.
//
// A warp owns a packet of queries and their sorted lists, and shares nothing with other warps.
// With SHARED_LISTS it keeps them in dynamic shared memory while it runs.
#include "search_scores.cuh"
#include "search_lists.cuh"

// Merge one query's 64 scores into its list. Gives the new bar.
__device__ __forceinline__ float merge(const float* scores, int first, int query, const Exclusion& exclusion,
                                       float2* stored, int size) {
    const int lane = threadIdx.x % 32;
    List list;
    list.load(stored);
    float bar = list.bar(size);
    for (int half = 0; half < TILE; half += 32) {
        const float score = scores[half + lane];
        for (unsigned under = __ballot_sync(ALL_LANES, score < bar && exclusion.allows(query, first + half + lane));
             under; under &= under - 1) {
            const int from = __ffs(under) - 1;
            list.insert({__shfl_sync(ALL_LANES, score, from), __int_as_float(first + half + from)});
        }
        bar = list.bar(size);
    }
    list.store(stored);
    return bar;
}

// Improve the lists with the groups from first_step to end_step away from each packet's home: with all
// their tiles, or if MASKED, past the home group, with those that mark_tiles has marked.
//
// With no jobs, each warp takes one packet. A job is a packet, a part, the number of parts, and which
// of the spare lists to fill in place of the packet's own (-1 for none): see jobs.py.
extern "C" __global__ void __launch_bounds__(32 * WARPS, 8 / STRIPS)
scan_tiles(const unsigned* __restrict__ query_fragments, int n_queries, const long long* __restrict__ homes,
           const unsigned* __restrict__ point_fragments, const float* __restrict__ point_biases, int n_tiles,
           int n_groups, int first_step, int end_step, const unsigned long long* __restrict__ masks,
           const long long* query_positions, const long long* slot_positions, int n_axes, long long window,
           int first_own, int size, float* all_lists, const int* jobs, int n_jobs, float* spare_lists) {
    __shared__ __align__(8) float spilled[WARPS][16][TILE + 8];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, g = lane / 4, t = lane % 4;
    const int number = blockIdx.x * WARPS + warp;
    if (n_jobs ? number >= n_jobs : number * QUERIES >= n_queries) return;
    const int* job = jobs + 4 * number;
    const int packet = n_jobs ? job[0] : number, first_query = packet * QUERIES;
    const int part = n_jobs ? job[1] : 0, n_parts = n_jobs ? job[2] : 1, spare = n_jobs ? job[3] : -1;
    const Exclusion exclusion = {query_positions, slot_positions, n_axes, window, n_queries, first_own};
    const uint4* queries = (const uint4*)query_fragments + packet * PACKET_LOADS + lane;
    const uint4* points = (const uint4*)point_fragments;
    const float2* biases = (const float2*)point_biases;
    float2* lists = (float2*)all_lists + (long long)first_query * LIST;
    if (spare >= 0) {
        float2* own = (float2*)spare_lists + (long long)spare * QUERIES * LIST;
        for (int at = lane; at < QUERIES * LIST; at += 32)
            own[at] = make_float2(lists[at / LIST * LIST + size - 1].x, __int_as_float(-1));
        lists = own;
        __syncwarp();
    }
    float bars[STRIPS][2];
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) bars[row / 2][row % 2] = lists[(8 * row + g) * LIST + size - 1].x;
#if SHARED_LISTS
    extern __shared__ float2 shared_lists[];
    float2* out = lists;
    for (int at = lane; at < QUERIES * LIST; at += 32) shared_lists[warp * QUERIES * LIST + at] = lists[at];
    lists = shared_lists + warp * QUERIES * LIST;
#endif
    __syncwarp();

    const int home = home_tile(homes, packet, n_tiles), turn = home % GROUP;
    Scores scores;
    for (int step = first_step + part; step < end_step; step += n_parts) {
        const int group = home / GROUP ^ step;
        if (group >= n_groups) continue;
        unsigned long long wanted =
            MASKED && step ? masks[(long long)packet * n_groups + group] : tiles_in(group, n_tiles);

        for (wanted = wanted >> turn | wanted << (GROUP - turn) % GROUP; wanted; wanted &= wanted - 1) {
            const int tile = group * GROUP + (__ffsll(wanted) - 1 + turn) % GROUP;
            score_tile(queries, points + tile * TILE_LOADS + lane, biases + (long long)tile * 32 + t, scores);
            unsigned rows[STRIPS], any = 0;
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                unsigned signs[2] = {};
#pragma unroll
                for (int i = 0; i < TILE / 2; i++)
                    signs[i / 2 % 2] |= __float_as_uint(scores[m][i / 4][i % 4] - bars[m][i / 2 % 2]);
                rows[m] = signs[0] >> 31 | signs[1] >> 31 << 8;
                any |= rows[m];
            }
            if (!__any_sync(ALL_LANES, any)) continue;
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                unsigned hit = __reduce_or_sync(ALL_LANES, rows[m] << g);
                if (!hit) continue;
#pragma unroll
                for (int i = 0; i < TILE / 4; i++)
                    *(float2*)&spilled[warp][i % 2 * 8 + g][i / 2 * 8 + 2 * t] =
                        {scores[m][i / 2][i % 2 * 2], scores[m][i / 2][i % 2 * 2 + 1]};
                __syncwarp();
                for (; hit; hit &= hit - 1) {
                    const int row = __ffs(hit) - 1, q = 16 * m + row;
                    const float bar =
                        merge(spilled[warp][row], tile * TILE, first_query + q, exclusion, lists + q * LIST, size);
                    if (row == g) bars[m][0] = bar;
                    if (row == g + 8) bars[m][1] = bar;
                }
                __syncwarp();
            }
        }
    }
#if SHARED_LISTS
    for (int at = lane; at < QUERIES * LIST; at += 32) out[at] = lists[at];
#endif
}

// Merge the spare lists of split packets into their own. A warp takes one query, and a split is a
// packet, its number of parts, and its first spare lists.
extern "C" __global__ void merge_parts(const int* splits, int n_splits, const float* spare_lists, int size,
                                       float* all_lists) {
    const int lane = threadIdx.x % 32, item = thread_number() / 32, query = item % QUERIES;
    if (item / QUERIES >= n_splits) return;
    const int* split = splits + 3 * (item / QUERIES);
    float2* stored = (float2*)all_lists + ((long long)split[0] * QUERIES + query) * LIST;
    List list;
    list.load(stored);
    for (int part = 0; part < split[1]; part++) {
        const float2* offered = (const float2*)spare_lists + ((long long)(split[2] + part) * QUERIES + query) * LIST;
#pragma unroll 1
        for (int first = 0; first < LIST; first += 32) {
            const float2 entry = offered[first + lane];
            const float bar = list.bar(size);
            for (unsigned under = __ballot_sync(ALL_LANES, entry.x < bar); under; under &= under - 1) {
                const int from = __ffs(under) - 1;
                list.insert({__shfl_sync(ALL_LANES, entry.x, from), __shfl_sync(ALL_LANES, entry.y, from)});
            }
        }
    }
    list.store(stored);
}
