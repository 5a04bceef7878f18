// Loops over the edges of the neighbour graph. Twin: gpuid/backend/cpu/graph.py.
// Macros: see gpuid/backend/sampler_arrays.py.

// One round of Jones-Plassmann colouring. A point takes the least free colour once all neighbours
// of lower priority have theirs, so the outcome is the sequential greedy one, whatever the timing.
extern "C" __global__ void colour_ready_points(
    const long long* offsets, const int* neighbors, const long long* priorities, int* colours,
    long long n) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point >= n || colours[point] >= 0) return;
  const volatile int* latest = colours;
  for (int base = 0;; base += 32) {
    unsigned taken = 0;
    for (long long edge = offsets[point]; edge < offsets[point + 1]; edge++) {
      const int other = neighbors[edge];
      if (priorities[other] > priorities[point]) continue;
      const int colour = latest[other];
      if (colour < 0) return;
      if (colour >= base && colour < base + 32) taken |= 1u << (colour - base);
    }
    if (~taken) {
      colours[point] = base + __ffs(~taken) - 1;
      return;
    }
  }
}

constexpr int HUB_DEGREE = 64;

// Move each value three quarters of the way to its neighbours' weighted mean.
// One thread serves one point of one chain, and a whole warp serves a hub.
extern "C" __global__ void diffuse(
    const long long* offsets, const int* neighbors, const unsigned char* weights,
    const int* values, int* moved, long long n) {
  const long long cell = blockIdx.x * (long long)blockDim.x + threadIdx.x, point = cell / LANES;
  const int lane = cell % LANES, seat = threadIdx.x % 32;
  const long long begin = point < n ? offsets[point] : 0, end = point < n ? offsets[point + 1] : 0;
  const auto add_up = [&](long long edge, long long stop, int step, long long& sum, long long& weight) {
    for (; edge < stop; edge += step) {
      sum += (long long)weights[edge] * values[(long long)neighbors[edge] * LANES + lane];
      weight += weights[edge];
    }
  };

  long long total = 0, strength = 0;
  const bool is_hub = end - begin > HUB_DEGREE;
  if (!is_hub) add_up(begin, end, 1, total, strength);
  for (unsigned hubs = __ballot_sync(~0u, is_hub && lane == 0); hubs; hubs &= hubs - 1) {
    const int owner = __ffs(hubs) - 1;
    const long long first = __shfl_sync(~0u, begin, owner), stop = __shfl_sync(~0u, end, owner);
    long long sum = 0, weight = 0;
    add_up(first + seat / LANES, stop, 32 / LANES, sum, weight);
    for (int distance = LANES; distance < 32; distance *= 2) {
      sum += __shfl_xor_sync(~0u, sum, distance);
      weight += __shfl_xor_sync(~0u, weight, distance);
    }
    if (seat - lane == owner) total = sum, strength = weight;
  }
  if (point < n) moved[cell] = (3 * total + values[cell] * strength) / (4 * strength);
}

// Connected components, by a union-find in three launches. A parent is always a lower point, and
// only a root gets a new tree above it, so each component ends with its lowest point as its root,
// whatever the timing.
extern "C" __global__ void plant_components(int* parents, long long n) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point < n) parents[point] = point;
}

// Halves the path on the way. A race only replaces one ancestor by another.
__device__ int root_of(volatile int* parents, int point) {
  for (int parent = parents[point]; parent != point; parent = parents[point]) {
    const int grandparent = parents[parent];
    if (grandparent != parent) parents[point] = grandparent;
    point = grandparent;
  }
  return point;
}

extern "C" __global__ void join_components(
    const int* nearest, const unsigned char* labels, int* parents, long long n, int k,
    int width) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point >= n) return;
  for (int column = 0; column < width; column++) {
    int own = point, other = nearest[point * k + column];
    if (labels[other] != labels[point]) continue;
    while ((own = root_of(parents, own)) != (other = root_of(parents, other))) {
      const int low = min(own, other), high = max(own, other);
      if (atomicCAS(parents + high, high, low) == high) break;
    }
  }
}

// No halving here: it could overwrite a root that another thread has just written.
extern "C" __global__ void name_components(int* parents, long long n) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point >= n) return;
  volatile int* latest = parents;
  int root = point;
  for (int parent = latest[root]; parent != root; parent = latest[root]) root = parent;
  latest[point] = root;
}

extern "C" __global__ void neighbor_mean(
    const int* nearest, const double* values, double* means, long long n, int k) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point >= n) return;
  double total = 0;
  for (int column = 0; column < k; column++) total += values[nearest[point * k + column]];
  means[point] = total / k;
}

extern "C" __global__ void spread_bits(
    const int* nearest, const unsigned* bits, unsigned* spread, long long n, int k) {
  const long long point = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (point >= n) return;
  unsigned seen = bits[point];
  for (int column = 0; column < k; column++) seen |= bits[nearest[point * k + column]];
  spread[point] = seen;
}
