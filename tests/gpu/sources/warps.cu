// Shuffles, votes, atomics and cooperative groups, on 64 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "cases.h"

namespace cg = cooperative_groups;

#define EACH(name, value)      \
  KERNEL(name, int, 1, 64) {   \
    const int t = threadIdx.x; \
    out[t] = value;            \
  }

EACH(shuffle, __shfl_sync(kAll, x[t], 11, 8))
EACH(shuffle_up, __shfl_up_sync(kAll, x[t], 3, 16))
EACH(shuffle_down, __shfl_down_sync(kAll, double(x[t]), 5))
EACH(shuffle_xor, __shfl_xor_sync(kAll, x[t], 4, 4))
EACH(shuffle_in_halves, t & 16 ? __shfl_sync(0xffff0000, x[t], 31) : __shfl_sync(0xffff, x[t], 0))
EACH(ballot, __ballot_sync(kAll, x[t] % 2))
EACH(any_and_all, 2 * __any_sync(kAll, t == 3) + __all_sync(kAll, t != 3))
EACH(match, __match_any_sync(kAll, t % 2))
EACH(active, t % 4 ? 0 : __activemask())
EACH(reduce_add, __reduce_add_sync(kAll, x[t]))
EACH(count, __syncthreads_count(x[t] % 2) + 100 * __syncthreads_or(t == 9) + __syncthreads_and(t))

#define TILE cg::tiled_partition<8>(cg::this_thread_block())
EACH(tile_rank, TILE.thread_rank() + 10 * TILE.meta_group_rank() + 100 * TILE.meta_group_size())
EACH(tile_reduce, cg::reduce(TILE, x[t], cg::greater<int>()))
EACH(tile_scan, cg::exclusive_scan(TILE, x[t]))
EACH(tile_ballot, TILE.ballot(t % 8 == 1))
EACH(coalesced, t % 2 ? cg::reduce(cg::coalesced_threads(), x[t], cg::plus<int>()) : 0)

__device__ float atomicMax(float *address, float value) {
  int *bits = reinterpret_cast<int *>(address), old = *bits, assumed;
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (old != assumed);
  return __int_as_float(old);
}

KERNEL(atomics, int, 1, 64) {
  __shared__ int total, least, bits;
  __shared__ unsigned wrapped;
  __shared__ float most;
  __shared__ double halves;
  int t = threadIdx.x;
  if (t == 0) total = bits = wrapped = most = halves = 0, least = INT_MAX;
  cg::this_thread_block().sync();
  atomicSub(&total, x[t]), atomicMin(&least, x[t]), atomicXor(&bits, x[t]);
  atomicInc(&wrapped, 9), atomicMax(&most, float(x[t])), atomicAdd(&halves, 0.5);
  cg::sync(cg::this_thread_block());
  int results[] = {total, least, bits, int(wrapped), int(most), int(halves), 0, 0};
  out[t] = results[t % 8];
}
