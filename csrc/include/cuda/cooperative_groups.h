// Groups of threads within a block. A grid knows its size, and cannot synchronise.
#pragma once

#include <cuda_runtime.h>
#include <opsdk/cuda/warp.h>

namespace cooperative_groups {

using opsdk::cuda::Site;

// The whole block, or some lanes of one warp.
class thread_group {
 public:
  unsigned size() const { return mask_ ? __popc(mask_) : blockDim.x * blockDim.y * blockDim.z; }
  unsigned num_threads() const { return size(); }

  unsigned thread_rank() const {
    if (!mask_) return opsdk::cuda::thread_rank();
    return __popc(mask_ & ((1u << opsdk::cuda::lane()) - 1));
  }

  void sync(Site site = {}) const { mask_ ? __syncwarp(mask_, site) : (__syncthreads)(site); }

  // The lanes of the caller's part, when the group is cut into parts of `size` threads.
  unsigned lanes_of_part(unsigned size) const {
    if (!mask_) return opsdk::cuda::kAllLanes >> (warpSize - size) << opsdk::cuda::segment(size);
    unsigned lanes = 0, first = thread_rank() / size * size;
    for (unsigned rank = first; rank < first + size && rank < this->size(); ++rank)
      lanes |= 1u << lane_of(rank);
    return lanes;
  }

 protected:
  explicit thread_group(unsigned mask) : mask_(mask) {}

  int lane_of(unsigned rank) const {
    unsigned lanes = mask_;
    while (rank--) lanes &= lanes - 1;
    return __builtin_ctz(lanes);
  }

  unsigned mask_;  // 0 for the block.
};

struct thread_block : thread_group {
  thread_block() : thread_group(0) {}
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

class coalesced_group : public thread_group {
 public:
  explicit coalesced_group(unsigned mask, unsigned part = 0, unsigned parts = 1)
      : thread_group(mask), part_(part), parts_(parts) {}

  unsigned meta_group_rank() const { return part_; }
  unsigned meta_group_size() const { return parts_; }

  template <class T>
  OPSDK_INLINE T shfl(T value, unsigned rank, Site site = {}) const {
    return opsdk::cuda::exchange(mask_, value, lane_of(rank % size()), site);
  }
  template <class T>
  OPSDK_INLINE T shfl_down(T value, unsigned delta, Site site = {}) const {
    return shfl(value, or_own(thread_rank() + delta), site);
  }
  template <class T>
  OPSDK_INLINE T shfl_up(T value, unsigned delta, Site site = {}) const {
    return shfl(value, or_own(thread_rank() - delta), site);
  }
  template <class T>
  OPSDK_INLINE T shfl_xor(T value, unsigned bits, Site site = {}) const {
    return shfl(value, or_own(thread_rank() ^ bits), site);
  }

  int any(int vote, Site site = {}) const { return __any_sync(mask_, vote, site); }
  int all(int vote, Site site = {}) const { return __all_sync(mask_, vote, site); }
  unsigned ballot(int vote, Site site = {}) const {
    return by_rank(__ballot_sync(mask_, vote, site));
  }
  template <class T>
  unsigned match_any(T value, Site site = {}) const {
    return by_rank(__match_any_sync(mask_, value, site));
  }

  template <class Label>
  coalesced_group partition(Label label, Site site) const {
    return coalesced_group(__match_any_sync(mask_, label, site));
  }

 private:
  unsigned or_own(unsigned rank) const { return rank < size() ? rank : thread_rank(); }

  unsigned by_rank(unsigned lanes) const {
    unsigned ranks = 0;
    for (unsigned rank = 0; rank < size(); ++rank) ranks |= (lanes >> lane_of(rank) & 1) << rank;
    return ranks;
  }

  unsigned part_, parts_;
};

inline thread_block this_thread_block() { return {}; }
inline coalesced_group this_thread() { return coalesced_group(1u << opsdk::cuda::lane()); }
inline coalesced_group coalesced_threads(Site site = {}) {
  return coalesced_group(__activemask(site));
}

inline coalesced_group tiled_partition(const thread_group &parent, unsigned size) {
  return coalesced_group(parent.lanes_of_part(size), parent.thread_rank() / size,
                         (parent.size() + size - 1) / size);
}

template <unsigned kSize, class Parent = void>
struct thread_block_tile : coalesced_group {
  static_assert(kSize <= warpSize, "opsdk does not simulate tiles of more than one warp");
  static_assert(kSize && !(kSize & (kSize - 1)), "the size of a tile must be a power of two");

  thread_block_tile(const coalesced_group &lanes) : coalesced_group(lanes) {}
  static constexpr unsigned size() { return kSize; }
  static constexpr unsigned num_threads() { return kSize; }
};

template <unsigned kSize, class Parent>
thread_block_tile<kSize, Parent> tiled_partition(const Parent &parent) {
  return tiled_partition(parent, kSize);
}

inline coalesced_group labeled_partition(const coalesced_group &parent, int label, Site site = {}) {
  return parent.partition(label, site);
}
inline coalesced_group binary_partition(const coalesced_group &parent, bool side, Site site = {}) {
  return parent.partition(side, site);
}

struct grid_group {
  using Count = unsigned long long;

  static bool is_valid() { return false; }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
  static Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
  static Count block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + Count(gridDim.y) * blockIdx.z);
  }
  static Count size() { return num_blocks() * thread_block().size(); }
  static Count num_threads() { return size(); }
  static Count thread_rank() {
    return block_rank() * thread_block().size() + opsdk::cuda::thread_rank();
  }

  OPSDK_NOT_SIMULATED("grid-wide synchronisation (grid_group::sync)") void sync() const noexcept;
};

inline grid_group this_grid() { return {}; }

inline void sync(const thread_group &group, Site site = {}) { group.sync(site); }
OPSDK_NOT_SIMULATED("grid-wide synchronisation (grid_group::sync)")
void sync(const grid_group &) noexcept;

}  // namespace cooperative_groups
