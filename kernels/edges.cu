// Build and reshape a graph in compressed rows. Twin: gpuid/backend/cpu/edges.py.
// Macro: TEAM, the threads that share a row, so that a hub holds up no single thread.

__device__ long long thread_number() { return blockIdx.x * (long long)blockDim.x + threadIdx.x; }

// 2 for a mutual link, 1 for any other, and 0 if the list has named that neighbour already.
__device__ int weight_of_link(const int* nearest, int k, int q, long long point, int column) {
  const long long other = nearest[point * k + column];
  int weight = 1;
  for (int place = 0; place < q; place++) {
    if (place < column && nearest[point * k + place] == other) return 0;
    if (nearest[other * k + place] == point) weight = 2;
  }
  return weight;
}

// One thread serves one of the n * q links. A mutual pair is entered once from each end.
extern "C" __global__ void count_links(
    const int* nearest, unsigned char* link_weights, long long* degrees, long long n, int k,
    int q) {
  const long long link = thread_number(), point = link / q;
  if (point >= n) return;
  const int column = link % q, weight = weight_of_link(nearest, k, q, point, column);
  link_weights[link] = weight;
  if (weight > 0) atomicAdd((unsigned long long*)degrees + point, 1ull);
  if (weight == 1) atomicAdd((unsigned long long*)degrees + nearest[point * k + column], 1ull);
}

// The order within a row follows the timing. Only sums of integers are ever taken over a row.
extern "C" __global__ void enter_links(
    const int* nearest, const unsigned char* link_weights, const long long* offsets,
    int* neighbors, unsigned char* weights, int* filled, long long n, int k, int q) {
  const long long link = thread_number(), point = link / q;
  if (point >= n) return;
  const long long other = nearest[point * k + link % q];
  const int weight = link_weights[link];
  const auto enter = [&](long long row, long long neighbor) {
    const long long edge = offsets[row] + atomicAdd(filled + row, 1);
    neighbors[edge] = neighbor, weights[edge] = weight;
  };
  if (weight > 0) enter(point, other);
  if (weight == 1) enter(other, point);
}

extern "C" __global__ void sum_rows(
    const long long* offsets, const unsigned char* weights, long long* sums, long long n) {
  const long long row = thread_number() / TEAM;
  const int seat = threadIdx.x % TEAM;
  long long sum = 0;
  if (row < n)
    for (long long edge = offsets[row] + seat; edge < offsets[row + 1]; edge += TEAM)
      sum += weights[edge];
  for (int distance = 1; distance < TEAM; distance *= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (row < n && seat == 0) sums[row] = sum;
}

extern "C" __global__ void scale_weights(
    const long long* offsets, const int* neighbors, const unsigned char* weights,
    const double* scales, unsigned char* scaled, long long n) {
  const long long row = thread_number() / TEAM;
  if (row >= n) return;
  for (long long edge = offsets[row] + threadIdx.x % TEAM; edge < offsets[row + 1]; edge += TEAM) {
    const float weight = rintf((float)scales[row] * (float)scales[neighbors[edge]] * weights[edge]);
    scaled[edge] = fminf(fmaxf(weight, 1.f), 255.f);
  }
}

extern "C" __global__ void renumber_rows(
    const long long* offsets, const int* neighbors, const unsigned char* weights,
    const long long* rows, const int* places, const long long* new_offsets, int* new_neighbors,
    unsigned char* new_weights, long long n) {
  const long long row = thread_number() / TEAM;
  if (row >= n) return;
  const long long shift = offsets[rows[row]] - new_offsets[row], stop = new_offsets[row + 1];
  for (long long edge = new_offsets[row] + threadIdx.x % TEAM; edge < stop; edge += TEAM)
    new_neighbors[edge] = places[neighbors[edge + shift]], new_weights[edge] = weights[edge + shift];
}
