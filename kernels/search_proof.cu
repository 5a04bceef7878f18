// The small steps of the proof, which are the same for every type of data.
#include "search_common.cuh"

// out = source[rows], for rows of n_words words.
extern "C" __global__ void take_words(const unsigned* source, const long long* rows, long long n_rows,
                                      long long n_words, unsigned* out) {
    const long long at = thread_number();
    if (at < n_rows * n_words) out[at] = source[rows[at / n_words] * n_words + at % n_words];
}

// List the place and the number of each row that is not proven, in any order. Count them, and those
// whose floor is under `blurred` times the distance needed.
extern "C" __global__ void judge_rows(const long long* rows, long long n_rows, const double* floors,
                                      const double* distances, int k, int has_reach,
                                      const double* reach, double blurred, int* counts, int* doubtful) {
    const long long item = thread_number();
    if (item >= n_rows) return;
    const long long row = rows[item];
    const double last = distances[row * k + k - 1], floor = floors[item];
    const double needed = has_reach ? fmin(last, reach[row]) : last;
    if (needed < floor || floor == infinity<double>()) return;
    const long long at = atomicAdd(counts, 1);
    doubtful[2 * at] = item, doubtful[2 * at + 1] = row;
    if (floor < blurred * needed) atomicAdd(counts + 1, 1);
}

// Sort what sieve_rows kept for a query, and write the first k to its row of the result.
// A block takes one query. `capacity` is a power of two, as the bitonic network needs.
extern "C" __global__ void sort_kept(const long long* rows, int capacity, const int* counts,
                                     int* kept_rows, double* kept_distances, int k,
                                     long long* indices, double* distances) {
    int* names = kept_rows + (long long)blockIdx.x * capacity;
    double* keys = kept_distances + (long long)blockIdx.x * capacity;
    const int count = min(counts[blockIdx.x], capacity);
    int size = 1;
    while (size < count) size *= 2;
    for (int at = count + threadIdx.x; at < size; at += blockDim.x)
        keys[at] = infinity<double>(), names[at] = -1;
    __syncthreads();
    for (int run = 2; run <= size; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            for (int pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
                const int low = 2 * pair - (pair & (gap - 1)), high = low + gap;
                const double a = keys[low], b = keys[high];
                const int a_name = names[low], b_name = names[high];
                if (precedes(b, b_name, a, a_name) == !(low & run))
                    keys[low] = b, keys[high] = a, names[low] = b_name, names[high] = a_name;
            }
            __syncthreads();
        }
    const long long first = rows[blockIdx.x] * k;
    for (int at = threadIdx.x; at < k; at += blockDim.x) {
        indices[first + at] = at < count ? names[at] : -1;
        distances[first + at] = at < count ? keys[at] : infinity<double>();
    }
}
