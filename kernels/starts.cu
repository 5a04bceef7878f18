// Bin each chain's smoothed statistic. Twin: gpuid/backend/cpu/starts.py.
// Macros: see gpuid/backend/sampler_arrays.py.

// How many of BINS rising bounds lie below a value. The last never does.
__device__ int bin_of(int value, const int* bounds) {
  int low = 0;
  for (int high = BINS - 1; low < high;) {
    const int middle = (low + high) / 2;
    if (bounds[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A warp serves one of the m rows, and each of its threads some edges of one chain.
extern "C" __global__ void tally_bins(
    const long long* offsets, const int* neighbors, const unsigned char* weights,
    const int* statistic, const int* values, const int* rows, const int* bounds, long long* sums,
    long long* pairs, int m) {
  const long long place = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  if (place >= m) return;
  const int lane = threadIdx.x % LANES, seat = threadIdx.x % 32 / LANES;
  const auto bin_at = [&](long long point) {
    return bin_of(values[point * LANES + lane], bounds + lane * BINS);
  };
  const auto add = [](long long* sum, long long amount) {
    atomicAdd((unsigned long long*)sum, (unsigned long long)amount);
  };
  const long long point = rows[place];
  const int cell = lane * BINS + bin_at(point);
  if (seat == 0) add(sums + 2 * cell, 1), add(sums + 2 * cell + 1, statistic[point]);
  for (long long edge = offsets[point] + seat; edge < offsets[point + 1]; edge += 32 / LANES)
    add(pairs + cell * BINS + bin_at(neighbors[edge]), weights[edge]);
}

extern "C" __global__ void bin_lane(
    const int* values, const int* bounds, unsigned char* labels, long long n, int lane) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point < n) labels[point * LANES + lane] = bin_of(values[point * LANES + lane], bounds + lane * BINS);
}
