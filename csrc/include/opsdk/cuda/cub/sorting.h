// The order of cub's radix sorts, and its sort over a block.
#pragma once

#include "block.h"

namespace cub {
namespace detail {

// Keys sort as these numbers do, of which only the bits [begin, end) count.
struct RadixOrder {
  bool is_descending;
  int begin, end;

  template <class Key>
  OPSDK_INLINE uint64_t operator()(Key key) const {
    uint64_t bits = 0, sign = uint64_t(1) << (8 * sizeof key - 1);
    __builtin_memcpy(&bits, &key, sizeof key);
    if constexpr (!std::is_integral_v<Key>)
      bits = bits > sign ? ~bits : bits | sign;  // Both zeros come out the same.
    else if constexpr (std::is_signed_v<Key>)
      bits ^= sign;
    if (is_descending) bits = ~bits;
    return end > begin ? bits << (64 - end) >> (64 - end + begin) : 0;
  }
};

}  // namespace detail

template <class Key, int kX, int kItems, class Value = NullType, int kRadixBits = 4,
          bool kMemoizes = true, int kScanAlgorithm = 0, int kBankSize = 0, int kY = 1, int kZ = 1>
class BlockRadixSort : public detail::Collective<
                           detail::Slots<detail::Slots<char, CUB_MAX(sizeof(Key), sizeof(Value))>,
                                         kX * kY * kZ * kItems>,
                           kX * kY * kZ> {
  using Base = typename BlockRadixSort::Collective;
  static constexpr int kKeyBits = 8 * sizeof(Key);

 public:
  using Base::Base;

#define OPSDK_SORT(name, is_descending, is_striped)                                 \
  OPSDK_INLINE void name(Key(&keys)[kItems], int begin = 0, int end = kKeyBits) {   \
    sort({is_descending, begin, end}, is_striped, keys);                            \
  }                                                                                 \
  OPSDK_INLINE void name(Key(&keys)[kItems], Value(&values)[kItems], int begin = 0, \
                         int end = kKeyBits) {                                      \
    sort({is_descending, begin, end}, is_striped, keys, values);                    \
  }
  OPSDK_SORT(Sort, false, false)
  OPSDK_SORT(SortDescending, true, false)
  OPSDK_SORT(SortBlockedToStriped, false, true)
  OPSDK_SORT(SortDescendingBlockedToStriped, true, true)
#undef OPSDK_SORT

 private:
  template <class T>
  OPSDK_INLINE T load(int place) const {
    T item;
    __builtin_memcpy((void *)&item, &this->storage_.at[place], sizeof item);
    return item;
  }

  template <class T>
  OPSDK_INLINE void store(int place, T item) {
    __builtin_memcpy(&this->storage_.at[place], &item, sizeof item);
  }

  // Each item finds its place by counting those that belong before it.
  template <class... Values>
  OPSDK_INLINE void sort(detail::RadixOrder order, bool is_striped, Key (&keys)[kItems],
                         Values &...values) {
    int first = this->rank_ * kItems, places[kItems] = {};
    for (int k = 0; k < kItems; ++k) store(first + k, keys[k]);
    __syncthreads();
    for (int other = 0; other < Base::kThreads * kItems; ++other) {
      uint64_t theirs = order(load<Key>(other));
      for (int k = 0; k < kItems; ++k)
        places[k] += other < first + k ? theirs <= order(keys[k]) : theirs < order(keys[k]);
    }
    move(keys, places, is_striped);
    (move(values, places, is_striped), ...);
  }

  template <class T>
  OPSDK_INLINE void move(T (&items)[kItems], const int (&places)[kItems], bool is_striped) {
    __syncthreads();
    for (int k = 0; k < kItems; ++k) store(places[k], items[k]);
    __syncthreads();
    for (int k = 0; k < kItems; ++k)
      items[k] = load<T>(is_striped ? k * Base::kThreads + this->rank_ : this->rank_ * kItems + k);
  }
};

}  // namespace cub
