// What cub's block classes have in common.
#pragma once

#include "warp.h"

namespace cub::detail {

// As in cub, the storage may be used again only after a barrier.
template <class Storage, int kSize>
class Collective {
 public:
  using TempStorage = Storage;

  OPSDK_INLINE Collective() : storage_(own_storage()) {}
  OPSDK_INLINE Collective(TempStorage &storage) : storage_(storage) {}

 protected:
  static constexpr int kThreads = kSize;

  TempStorage &storage_;
  const int rank_ = opsdk::cuda::thread_rank();

 private:
  static TempStorage &own_storage() {
    static thread_local TempStorage &storage = opsdk::cuda::shared<TempStorage>("cub's own");
    return storage;
  }
};

template <class T, int kCount>
struct Slots {
  T at[kCount];
};

constexpr int warps_in(int threads) { return (threads + warpSize - 1) / warpSize; }

}  // namespace cub::detail
