// A reduction over the lanes of a group, each of which gets the result.
#pragma once

#include <cooperative_groups/scan.h>

namespace cooperative_groups {

template <class T, class Operation>
OPSDK_INLINE T reduce(const coalesced_group &group, T value, Operation combine, Site site = {}) {
  return group.shfl(inclusive_scan(group, value, combine, site), group.size() - 1, site);
}

}  // namespace cooperative_groups
