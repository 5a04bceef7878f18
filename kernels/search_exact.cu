// Loops over the original rows, in float64. REAL is the rows' type; PERIODIC is 0 or 1.
#include "search_window.cuh"

constexpr int WARPS = 4;  // of rank_candidates

__device__ double square_step(const REAL* x, const REAL* y, int column, const double* periods,
                              double scale) {
    double step = __dsub_rn(x[column], y[column]);
    if (PERIODIC && periods[column] < infinity<double>())
        step = __dsub_rn(step, __dmul_rn(rint(step / periods[column]), periods[column]));
    step = __dmul_rn(step, scale);
    return __dmul_rn(step, step);
}

// Eight interleaved sums of unfused squares: the CPU's order, and so the CPU's bits.
__device__ double square_sum(const REAL* x, const REAL* y, int n_columns, const double* periods,
                             double scale) {
    double sums[8] = {};
    int column = 0;
    for (; column + 8 <= n_columns; column += 8) {
#pragma unroll
        for (int part = 0; part < 8; part++)
            sums[part] += square_step(x, y, column + part, periods, scale);
    }
    double total = 0;
#pragma unroll
    for (int part = 0; part < 4; part++) total += sums[part] + sums[part + 4];
    for (; column < n_columns; column++) total += square_step(x, y, column, periods, scale);
    return total;
}

__device__ double distance_between(const REAL* x, const REAL* y, int n_columns,
                                   const double* periods) {
    const double total = square_sum(x, y, n_columns, periods, 1.0);
    if (0x1p-900 < total && total < 0x1p900) return sqrt(total);
    const double scale = total < 1 ? 0x1p600 : 0x1p-600;  // brings the squares back into range
    return sqrt(square_sum(x, y, n_columns, periods, scale)) / scale;
}

__device__ bool precedes(double distance, long long row, double other, long long other_row) {
    return distance < other || (distance == other && row < other_row);
}

// Write the k nearest of each query's candidates to its row of the result, ties by index.
// A warp takes one query, and merges 32 candidates at a time into its sorted list.
// With candidate_stride = 0, all queries share one row of candidates.
extern "C" __global__ void __launch_bounds__(32 * WARPS, 4)
rank_candidates(const REAL* queries, const long long* rows, long long n_rows, const REAL* data,
                int n_columns, const double* periods, const int* candidates, int n_candidates,
                long long candidate_stride, const long long* query_positions,
                const long long* data_positions, int n_axes, long long window, int k,
                long long* all_indices, double* all_distances) {
    __shared__ double offered_distances[WARPS][32];
    __shared__ int offered_rows[WARPS][32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const long long item = (long long)blockIdx.x * WARPS + warp;
    if (item >= n_rows) return;
    const long long query = rows[item];
    long long* indices = all_indices + query * k;
    double* distances = all_distances + query * k;
    for (int slot = lane; slot < k; slot += 32) indices[slot] = -1, distances[slot] = infinity<double>();
    __syncwarp();

    for (int first = 0; first < n_candidates; first += 32) {
        const int place = first + lane;
        const int row = place < n_candidates ? candidates[item * candidate_stride + place] : -1;
        double distance = infinity<double>();
        if (row >= 0 && !is_left_out(query_positions, query, data_positions, row, n_axes, window))
            distance = distance_between(queries + query * n_columns,
                                        data + (long long)row * n_columns, n_columns, periods);
        const bool enters = precedes(distance, row, distances[k - 1], indices[k - 1]);
        const unsigned entering = __ballot_sync(ALL_LANES, enters);
        if (!entering) continue;
        offered_distances[warp][lane] = distance, offered_rows[warp][lane] = row;
        __syncwarp();
        auto entering_before = [&](double own, long long own_row) {
            int count = 0;
            for (unsigned rest = entering; rest; rest &= rest - 1) {
                const int other = __ffs(rest) - 1;
                count += precedes(offered_distances[warp][other], offered_rows[warp][other], own, own_row);
            }
            return count;
        };

        int target = k;
        if (enters) {
            int low = 0, high = k - 1;
            while (low < high) {
                const int middle = (low + high) / 2;
                if (precedes(distances[middle], indices[middle], distance, row)) low = middle + 1;
                else high = middle;
            }
            target = low + entering_before(distance, row);
        }
        // Old entries only move towards the end, so the last ones move first.
        for (int slot = (k - 1) / 32 * 32 + lane; slot >= 0; slot -= 32) {
            const double old = slot < k ? distances[slot] : 0;
            const long long old_row = slot < k ? indices[slot] : -1;
            const int moved = old_row < 0 ? k : slot + entering_before(old, old_row);
            __syncwarp();
            if (moved < k) distances[moved] = old, indices[moved] = old_row;
        }
        __syncwarp();
        if (target < k) distances[target] = distance, indices[target] = row;
        __syncwarp();
    }
}

// A number for each row, equal for rows of equal values.
extern "C" __global__ void hash_rows(const REAL* rows, long long n_rows, int n_columns,
                                     unsigned long long* hashes) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n_rows) return;
    unsigned long long state = 0;
    for (int column = 0; column < n_columns; column++) {
        const double value = rows[row * n_columns + column];
        state ^= value == 0 ? 0 : __double_as_longlong(value);  // -0.0 is 0.0
        state = (state ^ state >> 32) * 0x9E3779B97F4A7C15ull;
        state ^= state >> 29;
    }
    hashes[row] = state;
}
