// What the search's kernels share.

constexpr unsigned ALL_LANES = 0xFFFFFFFFu;

template <class Real> __device__ Real infinity() { return __int_as_float(0x7F800000); }

// Whether two positions lie within a window on every axis.
__device__ bool is_left_out(const long long* first, long long i, const long long* second,
                            long long j, int n_axes, long long window) {
    if (window < 0) return false;
    for (int axis = 0; axis < n_axes; axis++) {
        const long long gap = first[i * n_axes + axis] - second[j * n_axes + axis];
        if (gap > window || -gap > window) return false;
    }
    return true;
}
