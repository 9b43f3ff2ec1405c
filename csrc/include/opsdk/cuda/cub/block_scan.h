// cub's scans over a block. Every algorithm is the same here.
#pragma once

#include "block.h"

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

// Each scan takes one item a thread or an array of them. Its last argument, if any, receives the
// block's total, or is a callback that turns the total into a prefix for the whole block.
template <class T, int kX, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int kY = 1, int kZ = 1,
          int kArchitecture = 0>
class BlockScan : public detail::Collective<detail::Slots<T, detail::warps_in(kX * kY * kZ) + 1>,
                                            kX * kY * kZ> {
  using Base = typename BlockScan::Collective;
  static constexpr int kWarps = detail::warps_in(Base::kThreads);
  template <class Operation>
  using IfOperation = std::enable_if_t<std::is_invocable_v<Operation, T &, T &>>;

 public:
  using Base::Base;

  template <class Input, class Output, class Operation, class... Last>
  OPSDK_INLINE void InclusiveScan(const Input &input, Output &output, Operation combine,
                                  Last &...last) {
    scan<true>(input, output, Prefix{}, combine, last...);
  }

  template <class Input, class Output, class Operation, class... Last>
  OPSDK_INLINE IfOperation<Operation> ExclusiveScan(const Input &input, Output &output,
                                                    opsdk::cuda::given<T> initial,
                                                    Operation combine, Last &...last) {
    scan<false>(input, output, Prefix{initial, true}, combine, last...);
  }

  template <class Input, class Output, class Operation, class Callback>
  OPSDK_INLINE IfOperation<Operation> ExclusiveScan(const Input &input, Output &output,
                                                    Operation combine, Callback &callback) {
    scan<false>(input, output, Prefix{}, combine, callback);
  }

  template <class Input, class Output, class... Last>
  OPSDK_INLINE void InclusiveSum(const Input &input, Output &output, Last &...last) {
    InclusiveScan(input, output, cub::Sum(), last...);
  }

  template <class Input, class Output, class... Last>
  OPSDK_INLINE void ExclusiveSum(const Input &input, Output &output, Last &...last) {
    ExclusiveScan(input, output, T{}, cub::Sum(), last...);
  }

  // Sources may spell out how many items a thread has.
#define OPSDK_WITH_COUNT(name)                       \
  template <int kItems, class... Arguments>          \
  OPSDK_INLINE void name(Arguments &&...arguments) { \
    name(arguments...);                              \
  }
  OPSDK_WITH_COUNT(InclusiveScan)
  OPSDK_WITH_COUNT(ExclusiveScan)
  OPSDK_WITH_COUNT(InclusiveSum)
  OPSDK_WITH_COUNT(ExclusiveSum)
#undef OPSDK_WITH_COUNT

 private:
  // All that comes before some item, which may be nothing.
  struct Prefix {
    T value;
    bool exists;

    template <class Operation>
    OPSDK_INLINE void append(T item, Operation combine) {
      value = exists ? T(combine(value, item)) : item;
      exists = true;
    }
  };

  template <bool kInclusive, class Operation, class... Last>
  OPSDK_INLINE void scan(T input, T &output, Prefix prefix, Operation combine, Last &...last) {
    T items[] = {input};
    scan<kInclusive>(items, items, prefix, combine, last...);
    output = items[0];
  }

  template <bool kInclusive, int kItems, class Operation, class... Last>
  OPSDK_INLINE void scan(const T (&inputs)[kItems], T (&outputs)[kItems], Prefix prefix,
                         Operation combine, Last &...last) {
    Prefix own{}, total{}, earlier{};
    for (const T &input : inputs) own.append(input, combine);
    detail::Lanes<warpSize> lanes;
    T in_warp = lanes.scan(own.value, combine), previous = lanes.from_previous(in_warp);
    if (lanes.rank == warpSize - 1 || this->rank_ == Base::kThreads - 1)
      this->storage_.at[this->rank_ / warpSize] = in_warp;
    __syncthreads();
    for (int warp = 0; warp < kWarps; ++warp) {
      if (warp == this->rank_ / warpSize) earlier = total;
      total.append(this->storage_.at[warp], combine);
    }
    (report(total.value, last, prefix), ...);
    if (earlier.exists) prefix.append(earlier.value, combine);
    if (lanes.rank) prefix.append(previous, combine);
    for (int k = 0; k < kItems; ++k) {
      T before = prefix.value;
      prefix.append(inputs[k], combine);
      outputs[k] = kInclusive ? prefix.value : before;
    }
  }

  OPSDK_INLINE void report(T total, T &aggregate, Prefix &) { aggregate = total; }

  // The first warp calls it, and the answer of its first lane counts.
  template <class Callback>
  OPSDK_INLINE void report(T total, Callback &callback, Prefix &prefix) {
    if (this->rank_ < warpSize) total = callback(total);
    if (!this->rank_) this->storage_.at[kWarps] = total;
    __syncthreads();
    prefix = {this->storage_.at[kWarps], true};
  }
};

}  // namespace cub
