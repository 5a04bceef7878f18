// Kernels with known answers or planted faults, which test the test tools.

extern "C" __global__ void sum(const double* values, int n, double* total) {
    __shared__ double of_warp[32];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    double value = i < n ? values[i] : 0;
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32) atomicAdd(total, of_warp[threadIdx.x]);
}

// Six numbers for each thread, from the warp functions.
extern "C" __global__ void warp_functions(const int* values, unsigned* out) {
    const int value = values[threadIdx.x], lane = threadIdx.x % 32;
    out += 6 * threadIdx.x;
    out[0] = __ballot_sync(~0u, value & 1);
    out[1] = __match_any_sync(~0u, value);
    out[2] = __shfl_xor_sync(~0u, value, 5);
    out[3] = __shfl_up_sync(~0u, value, 1, 8);
    out[4] = __shfl_sync(lane < 16 ? 0xFFFFu : 0xFFFF0000u, value, 3, 16);
    out[5] = __syncthreads_count(value > 2);
}

extern "C" __global__ void shift(const int* values, int* out, int barrier) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = values[threadIdx.x];
    if (barrier) __syncthreads();
    if (threadIdx.x) out[threadIdx.x] = tile[threadIdx.x - 1];
}

extern "C" __global__ void add(long long* counter, long long amount) {
    if (threadIdx.x == 0) *counter += amount;
}

extern "C" __global__ void read_unset_shared(float* out) {
    __shared__ float tile[4], other[4];
    if (blockIdx.x == 0) tile[0] = other[0] = 1;
    out[blockIdx.x] = tile[0] + other[0];
}

extern "C" __global__ void deadlock(int* out) {
    if (threadIdx.x % 2) __syncthreads();
    else *out = __ballot_sync(~0u, 1);
}

extern "C" __global__ void fill(float* out, int n) {
    if (threadIdx.x < n) out[threadIdx.x] = 1;
}

// Holds more values than its launch bounds leave registers for.
extern "C" __global__ void __launch_bounds__(1024, 2) spill(volatile float* values) {
    float held[64];
#pragma unroll
    for (int i = 0; i < 64; i++) held[i] = values[i];
#pragma unroll
    for (int i = 0; i < 64; i++) values[i] = held[63 - i];
}
