// Kernels that are wrong. A test expects a report to name each line that is marked with its case.
#include <cub/cub.cuh>

#include "cases.h"

KERNEL(different_barriers, float, 1, 64) {
  if (threadIdx.x < 16)
    __syncthreads();  // different_barriers
  else
    __syncthreads();  // different_barriers
}

KERNEL(warp_and_block_wait_for_each_other, float, 1, 64) {
  if (threadIdx.x < 16) __syncwarp();  // warp_and_block_wait_for_each_other
  __syncthreads();                     // warp_and_block_wait_for_each_other
}

KERNEL(shuffles_with_a_lane_that_left, float, 1, 32) {
  if (threadIdx.x >= 20) return;
  out[threadIdx.x] = __shfl_down_sync(kAll, x[threadIdx.x], 16);  // shuffles_with_a_lane_that_left
}

KERNEL(mask_leaves_the_caller_out, float, 1, 32) {
  __syncwarp(0xffff);  // mask_leaves_the_caller_out
}

__device__ int arrived;
KERNEL(waits_for_the_grid, float, 2, 32) {
  if (threadIdx.x == 0) atomicAdd(&arrived, 1);
  while (atomicAdd(&arrived, 0) < 2) continue;  // waits_for_the_grid
}

__global__ void __launch_bounds__(128) idle() {}
HOST(too_many_threads, float) { idle<<<1, dim3(64, 32)>>>(); }       // too_many_threads
HOST(beyond_launch_bounds, float) { idle<<<1, 256>>>(); }            // beyond_launch_bounds
HOST(too_tall_a_grid, float) { idle<<<dim3(1, 70000), 1>>>(); }      // too_tall_a_grid
HOST(too_much_shared_memory, float) { idle<<<1, 1, 64 << 10>>>(); }  // too_much_shared_memory

KERNEL(fails_an_assertion, float, 2, 32) {
  __syncthreads();
  assert(blockIdx.x == 0);  // fails_an_assertion
}

KERNEL(divides_by_zero, float, 1, 64) {
  out[threadIdx.x] = n / int(threadIdx.x + x[0] - x[0]);  // divides_by_zero
}

KERNEL(waits_on_a_volatile, float, 1, 64) {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = 63;
  __syncthreads();
  int seen;
  do {
    seen = turn;
  } while (seen != threadIdx.x);
  out[threadIdx.x] = 2 * x[threadIdx.x];
  turn = seen - 1;
}

// The rest need the sanitizer.

KERNEL(blocks_share_an_output, float, 2, 64) {
  out[threadIdx.x] = x[threadIdx.x] + blockIdx.x;  // blocks_share_an_output
}

KERNEL(counts_on_lockstep, float, 1, 32) {
  __shared__ volatile float sums[64];
  int t = threadIdx.x;
  sums[t] = x[t], sums[t + 32] = x[t + 32];
  __syncwarp();
  for (int step = 16; step; step /= 2) sums[t] += sums[t + step];  // counts_on_lockstep
  out[t] = out[t + 32] = sums[t];
}

KERNEL(reuses_cubs_storage, float, 1, 64) {
  __shared__ cub::BlockReduce<float, 64>::TempStorage storage;
  float first = cub::BlockReduce<float, 64>(storage).Sum(x[threadIdx.x]);  // reuses_cubs_storage
  out[threadIdx.x] = cub::BlockReduce<float, 64>(storage).Sum(first);      // reuses_cubs_storage
}

KERNEL(reads_unset_shared_memory, float, 1, 64) {
  __shared__ float staged[64];
  if (threadIdx.x < 60) staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = staged[threadIdx.x];  // reads_unset_shared_memory
}

KERNEL(overruns_a_shared_array, float, 1, 64) {
  __shared__ float first[63], second[64];
  float *staged = first;
  staged[threadIdx.x] = second[threadIdx.x] = x[threadIdx.x];  // overruns_a_shared_array
  __syncthreads();
  out[threadIdx.x] = first[0] + second[0];
}

KERNEL(asks_for_elements_not_bytes, float, 1, 64, 64) {
  extern __shared__ float staged[];
  staged[threadIdx.x] = x[threadIdx.x];  // asks_for_elements_not_bytes
  __syncthreads();
  out[threadIdx.x] = staged[0];
}

KERNEL(has_no_guard, float, 1, 96) {
  out[threadIdx.x] = 1;  // has_no_guard
}

KERNEL(loads_a_misaligned_vector, float, 1, 8) {
  float4 four = *reinterpret_cast<const float4 *>(x + threadIdx.x);  // loads_a_misaligned_vector
  for (int k = 0; k < 8; ++k) out[8 * threadIdx.x + k] = four.x + four.w;
}

HOST(host_reads_the_device, float) {
  cudaMemset(out, x[3] > 0, n * sizeof *out);  // host_reads_the_device
}

__global__ void copy(const float *from, float *to) {
  to[threadIdx.x] = from[threadIdx.x];  // device_reads_the_host, device_reads_the_hosts_stack
}

HOST(device_reads_the_host, float) { copy<<<1, n>>>(std::vector<float>(n).data(), out); }

HOST(device_reads_the_hosts_stack, float) {
  float zeros[64] = {};
  copy<<<1, n>>>(zeros, out);
}

__global__ void adding(const float *x, float *sums) {
  sums[threadIdx.x] += x[threadIdx.x];  // counts_on_zeroed_memory
}

HOST(counts_on_zeroed_memory, float) {
  float *sums;
  cudaMalloc(&sums, n * sizeof *sums);
  adding<<<1, n>>>(x, sums);
  cudaMemcpy(out, sums, n * sizeof *sums, cudaMemcpyDeviceToDevice);
  cudaFree(sums);
}

HOST(copies_too_much, float) {
  cudaMemcpy(out, x, n * sizeof(double), cudaMemcpyDeviceToDevice);  // copies_too_much
}

__device__ float descend(volatile float depth) {
  return depth < 0 ? 0 : descend(depth + 1) + depth;
}
KERNEL(overflows_its_stack, float, 1, 64) {
  __syncthreads();
  out[threadIdx.x] = descend(x[threadIdx.x]);
}

KERNEL(forgets_the_tail, float, 1, 60) { out[threadIdx.x] = x[threadIdx.x]; }

// These are no faults.

KERNEL(all_write_one_value, float, 2, 32) {
  THREAD_INDICES;
  __shared__ float scale;
  scale = 2;
  __syncthreads();
  out[i] = scale * x[i];
}

KERNEL(accepts_its_race, float, 1, 64) {
  __shared__ int someone;
  someone = threadIdx.x;  // opsdk: accept race
  __syncthreads();
  out[threadIdx.x] = 2 * x[threadIdx.x] * (someone >= 0);
}

__global__ void doubling(const float *x, float *out) { out[threadIdx.x] = 2 * x[threadIdx.x]; }

HOST(launches_no_blocks, float) {
  idle<<<0, 32>>>();
  if (cudaGetLastError() == cudaErrorInvalidConfiguration && !cudaGetLastError())
    doubling<<<1, n>>>(x, out);
}
