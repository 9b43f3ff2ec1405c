// cub's classes, on 240 items. A block of 80 or 120 threads has a warp that is not full.
#include <cub/cub.cuh>

#include "cases.h"

KERNEL(block_sum, int, 1, 80) {
  using Reduce = cub::BlockReduce<int, 80>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ int total;
  int t = threadIdx.x, items[] = {x[t], x[t + 80], x[t + 160]};
  int sum = Reduce(storage).Sum(items);
  if (t == 0) total = sum;
  __syncthreads();
  out[t] = out[t + 80] = out[t + 160] = total;
}

KERNEL(block_argmax_of_first_50, int, 1, dim3(60, 4)) {
  using Pair = cub::KeyValuePair<int, int>;
  using Reduce = cub::BlockReduce<Pair, 60, cub::BLOCK_REDUCE_RAKING, 4>;
  int t = threadIdx.y * 60 + threadIdx.x;
  Pair best = Reduce().Reduce(Pair(t, x[t]), cub::ArgMax(), 50);
  out[t] = t ? 0 : best.key;
}

struct RunningTotal {
  int total;
  __device__ int operator()(int more) { return (total += more) - more; }
};

KERNEL(scan_in_tiles, int, 1, 64) {
  using Load = cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, 64, 2, cub::BLOCK_STORE_TRANSPOSE>;
  using Scan = cub::BlockScan<int, 64>;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
    Scan::TempStorage scan;
  } storage;
  RunningTotal running{0};
  for (int base = 0; base < n; base += 128) {
    int items[2];
    Load(storage.load).Load(x + base, items, n - base, 0);
    __syncthreads();
    Scan(storage.scan).ExclusiveSum(items, items, running);
    __syncthreads();
    Store(storage.store).Store(out + base, items, n - base);
    __syncthreads();
  }
}

template <int kThreads, int kItems>
__global__ void scan_items(const int *x, int *out) {
  __shared__ typename cub::BlockScan<int, kThreads>::TempStorage storage;
  int items[kItems];
  for (int k = 0; k < kItems; ++k) items[k] = x[threadIdx.x * kItems + k];
  cub::BlockScan<int, kThreads>(storage).InclusiveSum<kItems>(items, items);
  for (int k = 0; k < kItems; ++k) out[threadIdx.x * kItems + k] = items[k];
}
HOST(scan_with_no_template_keyword, int) { scan_items<80, 3><<<1, 80>>>(x, out); }

KERNEL(scan_with_total, int, 1, 240) {
  __shared__ cub::BlockScan<int, 240>::TempStorage storage;
  int value = x[threadIdx.x], most;
  cub::BlockScan<int, 240>(storage).InclusiveScan(value, value, cub::Max(), most);
  out[threadIdx.x] = most - value;
}

KERNEL(warp_classes, int, 1, 240) {
  __shared__ cub::WarpReduce<int, 16>::TempStorage reduce[15];
  __shared__ cub::WarpScan<int, 16>::TempStorage scan[15];
  int t = threadIdx.x, before, sum = cub::WarpReduce<int, 16>(reduce[t / 16]).Sum(x[t]);
  cub::WarpScan<int, 16>(scan[t / 16]).ExclusiveSum(x[t], before);
  out[t] = t % 16 ? before : sum;
}

KERNEL(differences, int, 1, 120) {
  using Difference = cub::BlockAdjacentDifference<int, 120>;
  __shared__ Difference::TempStorage storage;
  int t = threadIdx.x, items[] = {x[2 * t], x[2 * t + 1]};
  Difference(storage).SubtractLeft(items, items, cub::Difference());
  out[2 * t] = items[0], out[2 * t + 1] = items[1];
}

KERNEL(block_argsort, int, 1, 120) {
  using Sort = cub::BlockRadixSort<float, 120, 2, int>;
  __shared__ Sort::TempStorage storage;
  int t = threadIdx.x, places[] = {2 * t, 2 * t + 1};
  float keys[] = {x[2 * t] - 50.f, x[2 * t + 1] - 50.f};
  Sort(storage).SortDescendingBlockedToStriped(keys, places);
  out[t] = places[0], out[t + 120] = places[1];
}

struct RowStart {
  __host__ __device__ int operator()(int row) const { return 60 * row; }
};

HOST(sorted_rows, int) {
  cub::CountingInputIterator<int> rows(0);
  cub::TransformInputIterator<int, RowStart, decltype(rows)> starts(rows, RowStart());
  void *workspace = nullptr;
  size_t bytes = 0;
  for (int pass = 0; pass < 2; ++pass) {
    if (pass) cudaMalloc(&workspace, bytes);
    cub::DeviceSegmentedRadixSort::SortKeys(workspace, bytes, x, out, n, 4, starts, starts + 1);
  }
  cudaFree(workspace);
}

HOST(device_scan, int) {
  size_t bytes;
  void *workspace;
  cub::DeviceScan::InclusiveSum(nullptr, bytes, x, out, n);
  cudaMalloc(&workspace, bytes);
  cub::DeviceScan::InclusiveSum(workspace, bytes, x, out, n);
  cudaFree(workspace);
}
