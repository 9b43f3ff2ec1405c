// cub's reductions, scans and sorts over a whole array, as loops on the host.
#pragma once

#include <algorithm>
#include <vector>

#include "sorting.h"

namespace cub {
namespace detail {

// A call with no workspace only asks how much it needs.
template <class Work>
OPSDK_INLINE cudaError_t on_device(void *workspace, size_t &workspace_bytes, Work work) {
  if (!workspace) {
    workspace_bytes = 256;
    return cudaSuccess;
  }
  opsdk::cuda::AsDevice trusted;
  work();
  return cudaSuccess;
}

template <class Iterator>
using ValueOf = typename std::iterator_traits<Iterator>::value_type;

// Sorts the items [first, last), and keeps equal keys in their order.
template <class Key, class Value>
void sort(const Key *keys, Key *sorted_keys, const Value *values, Value *sorted_values,
          int64_t first, int64_t last, RadixOrder order) {
  std::vector<std::pair<uint64_t, int64_t>> ranked;
  for (int64_t k = first; k < last; ++k) ranked.emplace_back(order(keys[k]), k);
  std::sort(ranked.begin(), ranked.end());
  for (auto [rank, source] : ranked) {
    sorted_keys[first] = keys[source];
    if (values) sorted_values[first] = values[source];
    ++first;
  }
}

}  // namespace detail

struct DeviceReduce {
  template <class Input, class Output, class Operation, class T>
  static cudaError_t Reduce(void *workspace, size_t &bytes, Input input, Output output,
                            int64_t count, Operation combine, T initial, cudaStream_t = nullptr) {
    return detail::on_device(workspace, bytes, [&] {
      std::decay_t<decltype(combine(initial, input[0]))> total = initial;
      for (int64_t k = 0; k < count; ++k) total = combine(total, input[k]);
      *output = total;
    });
  }

#define OPSDK_REDUCTION(name, initial)                                                \
  template <class Input, class Output>                                                \
  static cudaError_t name(void *workspace, size_t &bytes, Input input, Output output, \
                          int64_t count, cudaStream_t = nullptr) {                    \
    return Reduce(workspace, bytes, input, output, count, cub::name(), initial);      \
  }
  OPSDK_REDUCTION(Sum, detail::ValueOf<Output>{})
  OPSDK_REDUCTION(Min, std::numeric_limits<detail::ValueOf<Input>>::max())
  OPSDK_REDUCTION(Max, std::numeric_limits<detail::ValueOf<Input>>::lowest())
#undef OPSDK_REDUCTION
};

struct DeviceScan {
  template <class Input, class Output, class Operation>
  static cudaError_t InclusiveScan(void *workspace, size_t &bytes, Input input, Output output,
                                   Operation combine, int64_t count, cudaStream_t = nullptr) {
    return detail::on_device(workspace, bytes, [&] {
      detail::ValueOf<Input> total{};
      for (int64_t k = 0; k < count; ++k) {
        detail::ValueOf<Input> item = input[k];
        output[k] = total = k ? decltype(total)(combine(total, item)) : item;
      }
    });
  }

  template <class Input, class Output, class Operation, class T>
  static cudaError_t ExclusiveScan(void *workspace, size_t &bytes, Input input, Output output,
                                   Operation combine, T initial, int64_t count,
                                   cudaStream_t = nullptr) {
    return detail::on_device(workspace, bytes, [&] {
      std::decay_t<decltype(combine(initial, input[0]))> total = initial;
      for (int64_t k = 0; k < count; ++k)
        output[k] = std::exchange(total, combine(total, input[k]));
    });
  }

  template <class Input, class Output>
  static cudaError_t InclusiveSum(void *workspace, size_t &bytes, Input input, Output output,
                                  int64_t count, cudaStream_t = nullptr) {
    return InclusiveScan(workspace, bytes, input, output, Sum(), count);
  }

  template <class Input, class Output>
  static cudaError_t ExclusiveSum(void *workspace, size_t &bytes, Input input, Output output,
                                  int64_t count, cudaStream_t = nullptr) {
    return ExclusiveScan(workspace, bytes, input, output, Sum(), detail::ValueOf<Input>{}, count);
  }
};

struct DeviceSegmentedRadixSort {
#define OPSDK_SORTS(order, is_descending)                                                       \
  template <class Key, class Value, class Begins, class Ends>                                   \
  static cudaError_t SortPairs##order(                                                          \
      void *workspace, size_t &bytes, const Key *keys, Key *sorted_keys, const Value *values,   \
      Value *sorted_values, int64_t, int segments, Begins begins, Ends ends, int begin_bit = 0, \
      int end_bit = 8 * sizeof(Key), cudaStream_t = nullptr) {                                  \
    return detail::on_device(workspace, bytes, [&] {                                            \
      for (int k = 0; k < segments; ++k)                                                        \
        detail::sort(keys, sorted_keys, values, sorted_values, begins[k], ends[k],              \
                     {is_descending, begin_bit, end_bit});                                      \
    });                                                                                         \
  }                                                                                             \
  template <class Key, class... Rest>                                                           \
  static cudaError_t SortKeys##order(void *workspace, size_t &bytes, const Key *keys,           \
                                     Key *sorted_keys, Rest... rest) {                          \
    return SortPairs##order<Key, Key>(workspace, bytes, keys, sorted_keys, nullptr, nullptr,    \
                                      rest...);                                                 \
  }
  OPSDK_SORTS(, false)
  OPSDK_SORTS(Descending, true)
#undef OPSDK_SORTS
};

struct DeviceRadixSort {
#define OPSDK_SORTS(order, is_descending)                                                          \
  template <class Key, class Value>                                                                \
  static cudaError_t SortPairs##order(void *workspace, size_t &bytes, const Key *keys,             \
                                      Key *sorted_keys, const Value *values, Value *sorted_values, \
                                      int64_t count, int begin_bit = 0,                            \
                                      int end_bit = 8 * sizeof(Key), cudaStream_t = nullptr) {     \
    return detail::on_device(workspace, bytes, [&] {                                               \
      detail::sort(keys, sorted_keys, values, sorted_values, 0, count,                             \
                   {is_descending, begin_bit, end_bit});                                           \
    });                                                                                            \
  }                                                                                                \
  template <class Key>                                                                             \
  static cudaError_t SortKeys##order(void *workspace, size_t &bytes, const Key *keys,              \
                                     Key *sorted_keys, int64_t count, int begin_bit = 0,           \
                                     int end_bit = 8 * sizeof(Key), cudaStream_t = nullptr) {      \
    return SortPairs##order<Key, Key>(workspace, bytes, keys, sorted_keys, nullptr, nullptr,       \
                                      count, begin_bit, end_bit);                                  \
  }
  OPSDK_SORTS(, false)
  OPSDK_SORTS(Descending, true)
#undef OPSDK_SORTS
};

}  // namespace cub
