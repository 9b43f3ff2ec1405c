// cub's block classes that compare each item with the one before or after it.
#pragma once

#include "block.h"

namespace cub {
namespace detail {

template <class T, int kSize>
class Neighbours : public Collective<Slots<T, kSize>, kSize> {
 public:
  using Neighbours::Collective::Collective;

  // The block's first item is flagged, unless `edge` gives what comes before it.
  template <int kItems, class Flag, class Operation, class... Edge>
  OPSDK_INLINE void FlagHeads(Flag (&flags)[kItems], T (&inputs)[kItems], Operation differ,
                              Edge... edge) {
    auto flag = [&](T item, T previous) { return differ(previous, item); };
    pair<-1>(inputs, flags, flag, [](T) { return 1; }, edge...);
  }

  template <int kItems, class Flag, class Operation, class... Edge>
  OPSDK_INLINE void FlagTails(Flag (&flags)[kItems], T (&inputs)[kItems], Operation differ,
                              Edge... edge) {
    pair<1>(inputs, flags, differ, [](T) { return 1; }, edge...);
  }

 protected:
  // Each output is `combine(item, neighbour)`, or `alone(item)` if it has no neighbour.
  template <int kSide, int kItems, class Output, class Combine, class Alone, class... Edge>
  OPSDK_INLINE void pair(T (&inputs)[kItems], Output (&outputs)[kItems], Combine combine,
                         Alone alone, Edge... edge) {
    constexpr int kOuter = kSide < 0 ? 0 : kItems - 1, kInner = kItems - 1 - kOuter;
    this->storage_.at[this->rank_] = inputs[kInner];
    __syncthreads();
    for (int k = kInner; k != kOuter; k += kSide)
      outputs[k] = combine(inputs[k], inputs[k + kSide]);
    if (int other = this->rank_ + kSide; other >= 0 && other < kSize)
      outputs[kOuter] = combine(inputs[kOuter], T(this->storage_.at[other]));
    else if constexpr (sizeof...(edge))
      outputs[kOuter] = combine(inputs[kOuter], T(edge)...);
    else
      outputs[kOuter] = alone(inputs[kOuter]);
  }
};

}  // namespace detail

template <class T, int kX, int kY = 1, int kZ = 1, int kArchitecture = 0>
struct BlockDiscontinuity : detail::Neighbours<T, kX * kY * kZ> {
  using BlockDiscontinuity::Neighbours::Neighbours;
};

template <class T, int kX, int kY = 1, int kZ = 1, int kArchitecture = 0>
struct BlockAdjacentDifference : detail::Neighbours<T, kX * kY * kZ> {
  using BlockAdjacentDifference::Neighbours::Neighbours;

  template <int kItems, class Output, class Operation, class... Edge>
  OPSDK_INLINE void SubtractLeft(T (&inputs)[kItems], Output (&outputs)[kItems], Operation subtract,
                                 Edge... edge) {
    this->template pair<-1>(inputs, outputs, subtract, [](T item) { return item; }, edge...);
  }

  template <int kItems, class Output, class Operation, class... Edge>
  OPSDK_INLINE void SubtractRight(T (&inputs)[kItems], Output (&outputs)[kItems],
                                  Operation subtract, Edge... edge) {
    this->template pair<1>(inputs, outputs, subtract, [](T item) { return item; }, edge...);
  }
};

}  // namespace cub
