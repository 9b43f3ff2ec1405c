// What a launch throws in a call that is not on the device.
#pragma once

#include <exception>

namespace opsdk::cuda {

struct NoDevice : std::exception {
  const char *what() const noexcept override {
    return "it launches a CUDA kernel, and its tensors are not on a device that runs CUDA";
  }
};

}  // namespace opsdk::cuda
