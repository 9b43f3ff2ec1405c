// cub's reduction over a block. Every algorithm is the same here.
#pragma once

#include "block.h"

namespace cub {

enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS
};

// As in cub, only thread 0 gets the whole result.
template <class T, int kX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int kY = 1,
          int kZ = 1, int kArchitecture = 0>
class BlockReduce
    : public detail::Collective<detail::Slots<T, detail::warps_in(kX * kY * kZ)>, kX * kY * kZ> {
  using Base = typename BlockReduce::Collective;

 public:
  using Base::Base;

  template <class Operation>
  OPSDK_INLINE T Reduce(T input, Operation combine, int valid = Base::kThreads) {
    if (valid > Base::kThreads) valid = Base::kThreads;
    detail::Lanes<warpSize> lanes;
    T total = lanes.reduce(input, combine, valid - (this->rank_ - lanes.rank));
    if (!lanes.rank) this->storage_.at[this->rank_ / warpSize] = total;
    __syncthreads();
    if (this->rank_) return total;
    for (int warp = 1; warp < detail::warps_in(valid); ++warp)
      total = combine(total, T(this->storage_.at[warp]));
    return total;
  }

  template <int kItems, class Operation>
  OPSDK_INLINE T Reduce(T (&inputs)[kItems], Operation combine) {
    T total = inputs[0];
    for (int k = 1; k < kItems; ++k) total = combine(total, inputs[k]);
    return Reduce(total, combine);
  }

  OPSDK_INLINE T Sum(T input, int valid = Base::kThreads) {
    return Reduce(input, cub::Sum(), valid);
  }

  template <int kItems>
  OPSDK_INLINE T Sum(T (&inputs)[kItems]) {
    return Reduce(inputs, cub::Sum());
  }
};

}  // namespace cub
