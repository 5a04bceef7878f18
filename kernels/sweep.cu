// One Gibbs sweep of four chains: begin_sweep, then update_colour for each colour, each followed
// by settle_colour in the published model. Twin: gpuid/backend/cpu/labels.py.
// Macros and arrays: see gpuid/backend/sampler_arrays.py. A block has TILE * LANES threads.

#include "parameters.cuh"

constexpr int THREADS = TILE * LANES;
constexpr unsigned MINUS_INFINITY = 0xFF800000u;

__device__ float label_uniform(unsigned salt, unsigned first_key, unsigned second_key) {
  unsigned x = (salt ^ first_key) * 0x7FEB352Du;
  x = ((x ^ x >> 15) + second_key) * 0x846CA68Bu;
  x = (x ^ x >> 16) * 0x9E3779B1u;
  return (x >> 9) * 0x1p-23f + 0x1p-24f;
}

// The slot s with bounds[s] <= edge < bounds[s + 1].
__device__ int owner_of(long long edge, const long long* bounds) {
  int slot = 0;
  for (int step = TILE / 2; step; step /= 2)
    if (bounds[slot + step] <= edge) slot += step;
  return slot;
}

// Fill support[k][thread] with the weight of the neighbours that have label k, for the TILE points
// from `first`. All threads of a block call this, and share out the edges evenly, so that reads
// coalesce and a hub holds up no thread.
__device__ void gather_support(
    const long long* __restrict__ offsets, const int* __restrict__ neighbors,
    const unsigned char* __restrict__ weights, const unsigned char* labels, long long first,
    long long stop, int K, int* support) {
  __shared__ long long bounds[TILE + 1];
  const int thread = threadIdx.x;
  for (int k = 0; k < K; k++) support[k * THREADS + thread] = 0;
  if (thread <= TILE) bounds[thread] = offsets[first + thread < stop ? first + thread : stop];
  __syncthreads();
  for (long long edge = bounds[0] + thread; edge < bounds[TILE]; edge += THREADS) {
    const unsigned theirs = ((const unsigned*)labels)[neighbors[edge]];
    const int weight = weights[edge], slot = owner_of(edge, bounds);
    for (int turn = 0; turn < LANES; turn++) {
      const int chain = (thread + turn) % LANES;  // staggered: a row's threads seldom collide
      atomicAdd(support + (theirs >> 8 * chain & 0xFF) * THREADS + slot * LANES + chain, weight);
    }
  }
  __syncthreads();
}

// A block's additions to the tallies, in two words each: only 32-bit shared atomics are native.
struct BlockTallies {
  unsigned low[MAX_K * LANES * N_TALLIES], high[MAX_K * LANES * N_TALLIES];

  // A barrier must follow, as in gather_support.
  __device__ void clear(int K) {
    for (int i = threadIdx.x; i < K * LANES * N_TALLIES; i += THREADS) low[i] = high[i] = 0;
  }

  __device__ void add(int k, int column, int amount) {
    const int i = (k * LANES + threadIdx.x % LANES) * N_TALLIES + column;
    const unsigned before = atomicAdd(low + i, (unsigned)amount);
    const int carry = (before + (unsigned)amount < before) - (amount < 0);
    if (carry) atomicAdd(high + i, (unsigned)carry);
  }

  __device__ void add_point(int k, int sign, int statistic, int ratio) {
    add(k, SIZE, sign), add(k, STATISTIC, sign * statistic), add(k, RATIOS, sign * ratio);
  }

  __device__ void flush(long long* tallies, int K) {
    __syncthreads();
    for (int i = threadIdx.x; i < K * LANES * N_TALLIES; i += THREADS)
      if (low[i] | high[i])
        atomicAdd((unsigned long long*)tallies + i, (unsigned long long)high[i] << 32 | low[i]);
  }
};

// Add up the tallies of n points from nothing. An edge's weight counts from both its ends.
// Dynamic shared memory: K * THREADS ints.
extern "C" __global__ void __launch_bounds__(TILE * LANES) tally(
    const long long* offsets, const int* neighbors, const unsigned char* weights,
    const int* statistic, const int* ratios, const unsigned char* labels, long long* tallies,
    long long n, int K) {
  extern __shared__ int support[];
  __shared__ BlockTallies gathered;
  gathered.clear(K);
  for (long long first = (long long)blockIdx.x * TILE; first < n;
       first += (long long)gridDim.x * TILE) {
    gather_support(offsets, neighbors, weights, labels, first, n, K, support);
    const long long point = first + threadIdx.x / LANES;
    if (point >= n) continue;
    const int label = labels[first * LANES + threadIdx.x];
    gathered.add_point(label, 1, statistic[point], ratios[point]);
    gathered.add(label, AGREEMENT, support[label * THREADS + threadIdx.x]);
  }
  gathered.flush(tallies, K);
}

// Count the labels of points start:stop, which share no edge, and redraw them. A block takes TILE
// points at a time, and each thread draws one label of one chain.
// Dynamic shared memory: K * THREADS ints.
extern "C" __global__ void __launch_bounds__(TILE * LANES) update_colour(
    const long long* __restrict__ offsets, const int* __restrict__ neighbors,
    const unsigned char* __restrict__ weights, const int* __restrict__ statistic,
    const int* __restrict__ ratios, const unsigned* __restrict__ salts,
    const unsigned* __restrict__ allowed, unsigned char* labels, unsigned char* visits,
    const double* __restrict__ settings, const float* __restrict__ offset,
    const float* __restrict__ slope, const float* __restrict__ coupling,
    const unsigned* __restrict__ keys, long long* changes, unsigned char* previous,
    long long n_padded, long long start, long long stop, int K, int keep_previous) {
  extern __shared__ int support[];
  __shared__ BlockTallies gathered;
  const int thread = threadIdx.x, lane = thread % LANES;
  const bool counting = settings[COUNTING];
  gathered.clear(K);

  for (long long first = start + (long long)blockIdx.x * TILE; first < stop;
       first += (long long)gridDim.x * TILE) {
    gather_support(offsets, neighbors, weights, labels, first, stop, K, support);
    const long long point = first + thread / LANES, cell = first * LANES + thread;
    if (point >= stop) continue;
    const int old = labels[cell], own_statistic = statistic[point];
    if (counting) visits[old * n_padded * LANES + cell]++;
    if (keep_previous) previous[cell] = old;
    const unsigned choices = allowed[point];
    const auto bits = [&](int k) {
      const float level = fmaf(-own_statistic, slope[k * LANES + lane], offset[k * LANES + lane]);
      const float own = fmaf(support[k * THREADS + thread], coupling[lane], level);
      return choices >> k & 1 ? own : __uint_as_float(MINUS_INFINITY);
    };
    float largest = bits(0), total = 0;
    for (int k = 1; k < K; k++) largest = fmaxf(largest, bits(k));
    for (int k = 0; k < K; k++) total += exp2f(bits(k) - largest);
    const float target = total * label_uniform(salts[point], keys[lane], keys[LANES + lane]);
    int drawn = 0;
    for (float below = 0; drawn < K - 1; drawn++)
      if ((below += exp2f(bits(drawn) - largest)) >= target) break;

    if (drawn == old) continue;
    labels[cell] = drawn;
    gathered.add_point(old, -1, own_statistic, ratios[point]);
    gathered.add_point(drawn, 1, own_statistic, ratios[point]);
    const int gained = support[drawn * THREADS + thread] - support[old * THREADS + thread];
    gathered.add(drawn, AGREEMENT, gained);
  }
  gathered.flush(changes, K);
}

// Keep or undo each chain's update of points start:stop.
//
// Every block takes the same decision from the same numbers, which saves a launch. The last block
// to have read them moves the changes into the tallies.
extern "C" __global__ void __launch_bounds__(TILE * LANES) settle_colour(
    unsigned char* labels, const unsigned char* previous, long long* tallies, long long* changes,
    double* parameters, const unsigned long long* streams, const long long* clock,
    const double* settings, unsigned* n_finished, long long start, long long stop, int K,
    int colour) {
  __shared__ bool is_last;
  const int thread = threadIdx.x;
  const bool accept = accepts(tallies, changes, parameters, streams, clock[0], settings, K, colour);
  if (!accept)
    for (long long cell = start * LANES + (long long)blockIdx.x * THREADS + thread;
         cell < stop * LANES; cell += (long long)gridDim.x * THREADS)
      labels[cell] = previous[cell];

  __syncthreads();
  if (thread == 0) {
    __threadfence();
    is_last = atomicAdd(n_finished, 1u) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last || thread >= K * LANES) return;
  for (int i = thread * N_TALLIES; i < (thread + 1) * N_TALLIES; i++) {
    tallies[i] += changes[i] * accept;
    changes[i] = 0;
  }
  if (thread < LANES) parameters[thread * N_PARAMETERS + REJECTIONS] += !accept;
  if (thread == 0) *n_finished = 0;
}
