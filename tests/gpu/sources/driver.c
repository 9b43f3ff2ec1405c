/* Runs the simulator with no Python and no C++, so that it can be tried on other processors. */
#include <stdio.h>
#include <string.h>

#include "cuda/host.h"

enum { BLOCKS = 3, THREADS = 96, ROUNDS = 10 };

extern __thread opsdk_cuda_index threadIdx, blockIdx;
static double passed[THREADS], results[BLOCKS][THREADS];
static const opsdk_cuda_library library = {opsdk_probes_in_use, OPSDK_CUDA_USUAL_SHARED};

static opsdk_cuda_site line(int number) { return (opsdk_cuda_site){"driver.c", number, 0}; }

/* Its variables must survive each switch, in whichever registers they are. */
static void rotate(const void *unused) {
  unsigned t = threadIdx.x;
  double value = t, own = 0.5 * t + blockIdx.x;
  uint64_t lane = t % 32;
  for (int round = 0; round < ROUNDS; ++round) {
    passed[t] = value;
    opsdk_cuda_barrier(false, line(1));
    value = passed[(t + 1) % THREADS];
    opsdk_cuda_barrier(false, line(2));
    lane = opsdk_cuda_meet(OPSDK_CUDA_SHUFFLE, UINT32_MAX, lane, (t + 1) % 32, line(3));
  }
  results[blockIdx.x][threadIdx.x] = value + own + 1000 * lane;
}

static void diverge(const void *unused) { opsdk_cuda_barrier(false, line(threadIdx.x / 50)); }

static const char *fault_of(void (*kernel)(const void *)) {
  opsdk_cuda_launch launch = {&library,
                              "kernel",
                              .grid = {BLOCKS, 1, 1},
                              .block = {THREADS, 1, 1},
                              .thread_limit = THREADS,
                              .run_thread = kernel};
  opsdk_cuda_begin();
  opsdk_cuda_run(&launch);
  const char *kind = opsdk_cuda_finish()->kind;
  return kind ? kind : "none";
}

int main(void) {
  const char *first = fault_of(diverge), *second = fault_of(rotate);
  int right = 0;
  for (int b = 0; b < BLOCKS; ++b)
    for (int t = 0; t < THREADS; ++t)
      right += results[b][t] == (t + ROUNDS) % THREADS + 0.5 * t + b + 1000 * ((t + ROUNDS) % 32);
  printf("%s %s %d\n", first, second, right);
}
