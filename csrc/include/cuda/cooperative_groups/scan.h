// Scans over the lanes of a group, and the operators that they and reductions take.
#pragma once

#include <cooperative_groups.h>

namespace cooperative_groups {

#define OPSDK_OPERATOR(name, result)                \
  template <class T>                                \
  struct name {                                     \
    T operator()(T a, T b) const { return result; } \
  };
OPSDK_OPERATOR(plus, a + b)
OPSDK_OPERATOR(less, b < a ? b : a)
OPSDK_OPERATOR(greater, a < b ? b : a)
OPSDK_OPERATOR(bit_and, a &b)
OPSDK_OPERATOR(bit_or, a | b)
OPSDK_OPERATOR(bit_xor, a ^ b)
#undef OPSDK_OPERATOR

template <class T, class Operation = plus<T>>
OPSDK_INLINE T inclusive_scan(const coalesced_group &group, T value, Operation combine = {},
                              Site site = {}) {
  for (unsigned offset = 1; offset < group.size(); offset *= 2) {
    T earlier = group.shfl_up(value, offset, site);
    if (group.thread_rank() >= offset) value = combine(earlier, value);
  }
  return value;
}

template <class T, class Operation = plus<T>>
OPSDK_INLINE T exclusive_scan(const coalesced_group &group, T value, Operation combine = {},
                              Site site = {}) {
  T previous = group.shfl_up(inclusive_scan(group, value, combine, site), 1, site);
  return group.thread_rank() ? previous : T{};
}

}  // namespace cooperative_groups
