// Rule out most pairs of a block's queries and a leaf's points on the tensor cores.
//
// For any centre c, |q - y|^2 = |a|^2 + |b|^2 - 2 a.b with a = q - c and b = y - c. In TF32, which
// keeps 10 bits, 2 a.b is off by at most about 2^-9 (|a|^2 + |b|^2), so shrinking the norms by a
// little more gives a lower bound. One of the block's own queries is the centre, which keeps the
// norms small exactly where pairs are close.

constexpr int DEPTH = 32;  // features staged at once
constexpr int SKEW = 8;    // makes the 32 lanes of a fragment read 32 different banks

#ifdef __CUDA_ARCH__
// sums += a b for a 16 x 8 and an 8 x 8 matrix, spread over a warp. With g = lane / 4 and
// t = lane % 4, a lane holds a[g][t], a[g + 8][t], a[g][t + 4] and a[g + 8][t + 4]; b[t][g] and
// b[t + 4][g]; and the sums at [g][2t], [g][2t + 1], [g + 8][2t] and [g + 8][2t + 1].
__device__ __forceinline__ void mma_m16n8k8_tf32(float (&sums)[4], const float (&a)[4],
                                                 const float (&b)[2]) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
}
#endif

struct Stage {
    float queries[DEPTH][PACKET + SKEW];
    float points[DEPTH][LEAF + SKEW];
    float norms[PACKET / LEAF][LEAF];  // partial sums, one for each thread that stages a point
};

struct TensorFilter {
    const float* own;     // this thread's query: feature f is own[f * stride]
    const float* centre;  // likewise
    long long stride;
    const float* panels;  // the tree's points as features
    int n_features;
    float slop;  // how far the features' rounding can move a pair apart
    float own_norm;
    bool staged;

    // The points of a leaf that may be within this thread's limit. The whole block must call it.
    __device__ __forceinline__ Mask operator()(Stage& stage, long long leaf, bool active, float limit) {
        const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
        const int first_query = threadIdx.x - lane, point = threadIdx.x % LEAF;
        const bool warp_active = __any_sync(ALL_LANES, active);
        const float* values = panels + (leaf * LEAF + point) / PANEL * n_features * PANEL + point % PANEL;
        float products[2][LEAF / 8][4] = {};
        float norm = 0;
        for (int first = 0; first < n_features; first += DEPTH) {
            if (first) __syncthreads();  // the caller's vote has fenced off the last leaf
            const int depth = min(DEPTH, n_features - first), padded = (depth + 7) / 8 * 8;
            if (!staged || n_features > DEPTH) {
#pragma unroll 8
                for (int f = 0; f < padded; f++) {
                    const long long at = (first + f) * stride;
                    const float value = f < depth ? own[at] - centre[at] : 0;
                    stage.queries[f][threadIdx.x] = value;
                    if (!staged) own_norm += value * value;
                }
            }
#pragma unroll
            for (int step = 0; step < DEPTH; step += PACKET / LEAF) {
                const int f = step + threadIdx.x / LEAF;
                const float value =
                    f < depth ? values[(first + f) * PANEL] - centre[(first + f) * stride] : 0;
                stage.points[f][point] = value;
                norm += value * value;
            }
            stage.norms[threadIdx.x / LEAF][point] = norm;
            __syncthreads();
            for (int f = t; warp_active && f < padded; f += 8) {
                float a[2][4];
#pragma unroll
                for (int part = 0; part < 8; part++)
                    a[part / 4][part % 4] =
                        stage.queries[f + part % 4 / 2 * 4][first_query + part / 4 * 16 + part % 2 * 8 + g];
#pragma unroll
                for (int tile = 0; tile < LEAF / 8; tile++) {
                    const float b[2] = {stage.points[f][8 * tile + g], stage.points[f + 4][8 * tile + g]};
                    mma_m16n8k8_tf32(products[0][tile], a[0], b);
                    mma_m16n8k8_tf32(products[1][tile], a[1], b);
                }
            }
        }
        staged = true;
        if (!warp_active) return 0;

        // A pair passes if a.b - half |b|^2 exceeds its query's bar.
        const float half = 0.5f * (1 - 0x1.4p-9f - n_features * 0x1p-20f);
        const float reach = PERIODIC ? limit + slop * (2 * sqrtf(limit) + slop) : limit;
        const float own_bar = active ? half * own_norm - 0.5f * reach : infinity<float>();
        float bars[4], best[4];
#pragma unroll
        for (int row = 0; row < 4; row++)
            bars[row] = __shfl_sync(ALL_LANES, own_bar, 8 * row + g), best[row] = -infinity<float>();
#pragma unroll
        for (int pair = 0; pair < LEAF / 4; pair++) {
            const int column = pair / 2 * 8 + 2 * t + pair % 2;
            const float shrunk = half * (stage.norms[0][column] + stage.norms[1][column]);
#pragma unroll
            for (int row = 0; row < 4; row++) {
                float& product = products[row / 2][pair / 2][row % 2 * 2 + pair % 2];
                product -= shrunk;
                best[row] = fmaxf(best[row], product);
            }
        }
        // Nearly always nothing passes. Otherwise each query's bits go to the thread that owns it.
        Mask passed = 0;
#pragma unroll
        for (int row = 0; row < 4; row++) {
            if (!__any_sync(ALL_LANES, best[row] >= bars[row])) continue;
            Mask bits = 0;
#pragma unroll
            for (int pair = 0; pair < LEAF / 4; pair++)
                if (products[row / 2][pair / 2][row % 2 * 2 + pair % 2] >= bars[row])
                    bits |= Mask(1) << (pair / 2 * 8 + pair % 2);
            bits <<= 2 * t;
            bits |= __shfl_xor_sync(ALL_LANES, bits, 1);
            bits |= __shfl_xor_sync(ALL_LANES, bits, 2);
            bits = __shfl_sync(ALL_LANES, bits, lane % 8 * 4);
            if (lane / 8 == row) passed = bits;
        }
        return passed;
    }
};
