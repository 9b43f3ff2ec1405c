// Host code that stands for the device's own, and so may touch its memory.
#pragma once

#include <opsdk/probes.h>

namespace opsdk::cuda {

class AsDevice {
 public:
  AsDevice() { trust(1); }
  AsDevice(const AsDevice &) = delete;
  ~AsDevice() { trust(-1); }

 private:
  static void trust(int change) {
    if (const opsdk_probes *probes = opsdk_probes_in_use()) probes->trust(change);
  }
};

}  // namespace opsdk::cuda
