// The serial steps of a sweep. Twin: gpuid/backend/cpu/parameters.py.
// In each, thread k * LANES + lane of one block serves component k of one chain.

#include "draws.cuh"

// Draw the parameters given the labels, set the labels' field, and record both.
extern "C" __global__ void begin_sweep(
    const long long* tallies, double* parameters, double* trace, const unsigned long long* streams,
    long long* clock, const double* settings, float* offset, float* slope, float* coupling,
    unsigned* keys, int K) {
  __shared__ double gammas[MAX_K * LANES];
  const int cell = threadIdx.x, k = cell / LANES, lane = cell % LANES;  // K * LANES threads
  const long long sweep = clock[0], *tally = tallies + cell * N_TALLIES;
  double *own = parameters + cell * N_PARAMETERS, *chain = parameters + lane * N_PARAMETERS;
  const double n = settings[N_POINTS], temper = settings[TEMPER];
  const double to_bits = settings[INVERSE_TEMPERATURE] / LN2;

  if (k == 0) {
    const unsigned long long key = Random(streams[lane], sweep, FOR_LABELS).state;
    keys[lane] = key, keys[LANES + lane] = key >> 32;
    if (settings[ZETA_A] > 0)
      own[ZETA] = next_zeta(Random(streams[lane], sweep, FOR_ZETA), own[ZETA], tally, K, settings);
    coupling[lane] = to_bits * settings[EDGE_UNIT] * log(own[ZETA] / (1 - own[ZETA]));
  }
  Random random(streams[lane], sweep, k);
  own[DIMENSION] = random.dimension(
      own[DIMENSION], settings[D_SHAPE] + temper * settings[SHELLS] * tally[SIZE],
      settings[D_RATE] + temper * tally[STATISTIC] / FIXED_POINT, settings[D_MAX], settings[D_ATOM]);
  const double log_gamma = random.log_gamma(settings[P_ALPHA] + tally[SIZE]);
  gammas[cell] = exp(log_gamma);
  __syncthreads();

  double total = 0;
  for (int other = 0; other < K; other++) total += gammas[other * LANES + lane];
  own[LOG_WEIGHT] = log_gamma - log(total);
  if (settings[SIZED]) {
    const double zeta = chain[ZETA], pivot = fmin(floor(n * exp(own[LOG_WEIGHT]) + 0.5), n - 1);
    own[SIZE_SLOPE] = size_term(pivot + 1, zeta, settings) - size_term(pivot, zeta, settings);
  }
  __syncthreads();

  double level = temper * settings[SHELLS] * log(own[DIMENSION]);
  if (settings[SIZED]) level += own[LOG_WEIGHT] + own[SIZE_SLOPE] - chain[SIZE_SLOPE];
  offset[cell] = fmax(to_bits * level, -1e30);
  slope[cell] = to_bits * temper * own[DIMENSION] / FIXED_POINT;
  double* record = trace + (sweep % RING * K * LANES + cell) * (N_TALLIES + N_PARAMETERS);
  for (int column = 0; column < N_TALLIES; column++) record[column] = tally[column];
  for (int column = 0; column < N_PARAMETERS; column++) record[N_TALLIES + column] = own[column];
  if (cell == 0) clock[0] = sweep + 1;
}

// Whether this thread's chain passes the Metropolis test of a colour's changes.
// All threads of a block call this.
__device__ bool accepts(
    const long long* tallies, const long long* changes, const double* parameters,
    const unsigned long long* streams, long long sweep, const double* settings, int K, int colour) {
  __shared__ double gains[MAX_K * LANES];
  const int cell = threadIdx.x, lane = cell % LANES;
  if (!settings[CORRECTED]) return true;
  if (cell < K * LANES) {
    const double zeta = parameters[lane * N_PARAMETERS + ZETA];
    const double size = tallies[cell * N_TALLIES + SIZE], growth = changes[cell * N_TALLIES + SIZE];
    gains[cell] = size_term(size + growth, zeta, settings) - size_term(size, zeta, settings) -
                  parameters[cell * N_PARAMETERS + SIZE_SLOPE] * growth;
  }
  __syncthreads();
  double gain = 0;
  for (int k = 0; k < K; k++) gain += gains[k * LANES + lane];
  return log(Random(streams[lane], sweep, FOR_COLOUR + colour).uniform()) < gain;
}
