// cub's reductions and scans over a warp, or over each of its parts of `kLanes` lanes.
#pragma once

#include "operators.h"

namespace cub {
namespace detail {

// The caller's part of its warp. No lane is asked for a value unless it is among the first `valid`.
template <int kLanes>
struct Lanes {
  const int lane = opsdk::cuda::lane(), rank = lane % kLanes;
  const unsigned mask = (opsdk::cuda::kAllLanes >> (warpSize - kLanes)) << (lane - rank);

  template <class T>
  OPSDK_INLINE T from(int source, T value) const {
    return opsdk::cuda::exchange(mask, value, lane - rank + source, {});
  }

  // As in cub, only the first lane gets the whole result.
  template <class T, class Operation>
  OPSDK_INLINE T reduce(T value, Operation combine, int valid) const {
    for (int offset = 1; offset < kLanes; offset *= 2) {
      bool has_partner = rank + offset < valid && rank + offset < kLanes;
      T other = from(has_partner ? rank + offset : rank, value);
      if (has_partner) value = combine(value, other);
    }
    return value;
  }

  template <class T, class Operation>
  OPSDK_INLINE T scan(T value, Operation combine) const {
    for (int offset = 1; offset < kLanes; offset *= 2) {
      T other = from(rank >= offset ? rank - offset : rank, value);
      if (rank >= offset) value = combine(other, value);
    }
    return value;
  }

  template <class T>
  OPSDK_INLINE T from_previous(T value) const {
    return from(rank ? rank - 1 : 0, value);
  }
};

}  // namespace detail

template <class T, int kLanes = warpSize, int kArchitecture = 0>
class WarpReduce {
 public:
  struct TempStorage {};
  WarpReduce(TempStorage &) {}

  template <class Operation>
  OPSDK_INLINE T Reduce(T input, Operation combine, int valid = kLanes) {
    return lanes_.reduce(input, combine, valid);
  }
  OPSDK_INLINE T Sum(T input, int valid = kLanes) { return Reduce(input, cub::Sum(), valid); }

 private:
  detail::Lanes<kLanes> lanes_;
};

template <class T, int kLanes = warpSize, int kArchitecture = 0>
class WarpScan {
 public:
  struct TempStorage {};
  WarpScan(TempStorage &) {}

  OPSDK_INLINE T Broadcast(T input, unsigned source) { return lanes_.from(source, input); }

  template <class Operation, class... Total>
  OPSDK_INLINE void InclusiveScan(T input, T &output, Operation combine, Total &...total) {
    T scanned = lanes_.scan(input, combine);
    ((total = Broadcast(scanned, kLanes - 1)), ...);
    output = scanned;
  }

  template <class Operation, class... Total>
  OPSDK_INLINE void ExclusiveScan(T input, T &output, T initial, Operation combine,
                                  Total &...total) {
    InclusiveScan(input, input, combine, total...);
    T previous = lanes_.from_previous(input);
    output = lanes_.rank ? T(combine(initial, previous)) : initial;
  }

  template <class... Total>
  OPSDK_INLINE void InclusiveSum(T input, T &output, Total &...total) {
    InclusiveScan(input, output, cub::Sum(), total...);
  }

  template <class... Total>
  OPSDK_INLINE void ExclusiveSum(T input, T &output, Total &...total) {
    ExclusiveScan(input, output, T{}, cub::Sum(), total...);
  }

 private:
  detail::Lanes<kLanes> lanes_;
};

}  // namespace cub
