// Shuffles, votes and reductions among the lanes of a warp.
#pragma once

#include "threads.h"

namespace opsdk::cuda {

constexpr unsigned kAllLanes = 0xffffffff;

inline unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

inline int lane() { return thread_rank() % warpSize; }

// The value that the lane `source` passes.
template <class T>
OPSDK_INLINE T exchange(unsigned mask, T value, int source, Site site) {
  uint64_t words[(sizeof(T) + 7) / 8] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (uint64_t &word : words) word = opsdk_cuda_meet(OPSDK_CUDA_SHUFFLE, mask, word, source, site);
  __builtin_memcpy((void *)&value, words, sizeof value);
  return value;
}

// A width cuts the warp into segments. This is the first lane of the caller's.
inline int segment(int width) { return lane() & -width & (warpSize - 1); }

inline int lane_at(int source, int width) { return segment(width) + (source & (width - 1) & 31); }

// A lane whose source lies beyond its segment keeps its own value.
inline int lane_up(unsigned delta, int width) {
  int source = lane() - int(delta % warpSize);
  return source < segment(width) ? lane() : source;
}

inline int unless_beyond(int source, int width) {
  return source < segment(width) + width && source < warpSize ? source : lane();
}
inline int lane_down(unsigned delta, int width) {
  return unless_beyond(lane() + delta % warpSize, width);
}
inline int lane_xor(int bits, int width) { return unless_beyond((lane() ^ bits) & 31, width); }

// The lanes of `mask` that have not left the kernel.
inline unsigned present(unsigned mask, Site site) {
  return unsigned(opsdk_cuda_meet(OPSDK_CUDA_BALLOT, mask, 0, 0, site) >> warpSize);
}

// Each lane gets the values of all, combined in the order of their lanes.
template <class T, class Operation>
OPSDK_INLINE T fold_lanes(unsigned mask, T value, Operation combine, Site site) {
  unsigned lanes = present(mask, site);
  T total = exchange(mask, value, __builtin_ctz(lanes), site);
  while (lanes &= lanes - 1)
    total = combine(total, exchange(mask, value, __builtin_ctz(lanes), site));
  return total;
}

}  // namespace opsdk::cuda

inline void __syncwarp(unsigned mask = opsdk::cuda::kAllLanes, opsdk::cuda::Site site = {}) {
  opsdk_cuda_meet(OPSDK_CUDA_SYNC, mask, 0, 0, site);
}

inline unsigned __activemask(opsdk::cuda::Site site = {}) {
  return unsigned(opsdk_cuda_meet(OPSDK_CUDA_ACTIVE, opsdk::cuda::kAllLanes, 1, 0, site));
}

// The forms without _sync are from before CUDA 9, and involve whichever lanes are active.
#define OPSDK_SHUFFLE(name, source)                                                            \
  template <class T>                                                                           \
  OPSDK_INLINE T name##_sync(unsigned mask, T value, int which, int width = warpSize,          \
                             opsdk::cuda::Site site = {}) {                                    \
    return opsdk::cuda::exchange(mask, value, opsdk::cuda::source(which, width), site);        \
  }                                                                                            \
  template <class T>                                                                           \
  OPSDK_INLINE T name(T value, int which, int width = warpSize, opsdk::cuda::Site site = {}) { \
    return name##_sync(__activemask(site), value, which, width, site);                         \
  }
OPSDK_SHUFFLE(__shfl, lane_at)
OPSDK_SHUFFLE(__shfl_up, lane_up)
OPSDK_SHUFFLE(__shfl_down, lane_down)
OPSDK_SHUFFLE(__shfl_xor, lane_xor)
#undef OPSDK_SHUFFLE

inline unsigned __ballot_sync(unsigned mask, int vote, opsdk::cuda::Site site = {}) {
  return unsigned(opsdk_cuda_meet(OPSDK_CUDA_BALLOT, mask, vote != 0, 0, site));
}
inline int __any_sync(unsigned mask, int vote, opsdk::cuda::Site site = {}) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, opsdk::cuda::Site site = {}) {
  return __ballot_sync(mask, !vote, site) == 0;
}
inline int __uni_sync(unsigned mask, int vote, opsdk::cuda::Site site = {}) {
  return __all_sync(mask, vote, site) | __all_sync(mask, !vote, site);
}
inline unsigned __ballot(int vote, opsdk::cuda::Site site = {}) {
  return __ballot_sync(__activemask(site), vote, site);
}
inline int __any(int vote, opsdk::cuda::Site site = {}) { return __ballot(vote, site) != 0; }
inline int __all(int vote, opsdk::cuda::Site site = {}) { return __ballot(!vote, site) == 0; }

template <class T>
OPSDK_INLINE unsigned __match_any_sync(unsigned mask, T value, opsdk::cuda::Site site = {}) {
  static_assert(sizeof value <= sizeof(uint64_t));
  uint64_t word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return unsigned(opsdk_cuda_meet(OPSDK_CUDA_MATCH, mask, word, 0, site));
}

template <class T>
OPSDK_INLINE unsigned __match_all_sync(unsigned mask, T value, int *all_match,
                                       opsdk::cuda::Site site = {}) {
  unsigned lanes = opsdk::cuda::present(mask, site);
  *all_match = __match_any_sync(mask, value, site) == lanes;
  return *all_match ? mask : 0;
}

#define OPSDK_REDUCE(name, combined)                                                    \
  template <class T>                                                                    \
  auto __reduce_##name##_sync(unsigned mask, T value, opsdk::cuda::Site site = {}) {    \
    static_assert(std::is_integral_v<T> && sizeof(T) <= 4, "it takes 32-bit integers"); \
    auto combine = [](auto a, auto b) { return combined; };                             \
    return opsdk::cuda::fold_lanes(mask, +value, combine, site);                        \
  }
OPSDK_REDUCE(add, a + b)
OPSDK_REDUCE(min, b < a ? b : a)
OPSDK_REDUCE(max, a < b ? b : a)
OPSDK_REDUCE(and, a &b)
OPSDK_REDUCE(or, a | b)
OPSDK_REDUCE(xor, a ^ b)
#undef OPSDK_REDUCE
