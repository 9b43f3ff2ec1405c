// Places. A tensor is on the CPU or the GPU; the rest exist for the branches that are not taken.
#pragma once

#include <string>

#include "errors.h"

namespace paddle {

enum class PlaceType { kUNK, kCPU, kGPU, kXPU = 4 };
enum class AllocationType { UNDEFINED, CPU, GPU, GPUPINNED, XPU, IPU, CUSTOM };

class Place {
 public:
  Place() = default;
  Place(PlaceType type) : type_(AllocationType(type)) {}
  explicit Place(AllocationType type, int device = 0) : type_(type), device_(device) {}

  operator PlaceType() const { return PlaceType(type_); }
  AllocationType GetType() const { return type_; }
  int GetDeviceId() const { return device_; }
  std::string GetDeviceType() const { return name(); }
  std::string DebugString() const { return detail::text(*this); }

  friend bool operator==(const Place &a, const Place &b) {
    return a.type_ == b.type_ && a.device_ == b.device_;
  }
  friend bool operator==(const Place &a, PlaceType b) { return PlaceType(a) == b; }
  friend bool operator==(PlaceType a, const Place &b) { return b == a; }
  friend bool operator!=(const Place &a, const Place &b) { return !(a == b); }
  friend bool operator!=(const Place &a, PlaceType b) { return !(a == b); }
  friend bool operator!=(PlaceType a, const Place &b) { return !(a == b); }
  friend std::ostream &operator<<(std::ostream &out, const Place &place) {
    return out << "Place(" << place.name() << ")";
  }

 private:
  const char *name() const {
    const char *names[] = {"undefined", "cpu", "gpu", "gpu_pinned", "xpu", "ipu", "custom"};
    return names[int(type_)];
  }

  AllocationType type_ = AllocationType::UNDEFINED;
  int device_ = 0;
};

namespace detail {

template <AllocationType Type>
struct PlaceOf : Place {
  PlaceOf(int device = 0) : Place(Type, device) {}
  PlaceOf(const Place &place) : Place(Type, place.GetDeviceId()) {}
};

// Every GPU is the one that the call runs on, so a tensor's place has no device number.
inline Place place_or(const Place &given, const Place &fallback) {
  return given.GetType() == AllocationType::UNDEFINED ? fallback : Place(given.GetType());
}

}  // namespace detail

using CPUPlace = detail::PlaceOf<AllocationType::CPU>;
using GPUPlace = detail::PlaceOf<AllocationType::GPU>;
using GPUPinnedPlace = detail::PlaceOf<AllocationType::GPUPINNED>;
using XPUPlace = detail::PlaceOf<AllocationType::XPU>;

inline Place DefaultGPUPlace() { return GPUPlace(); }
inline bool is_cpu_place(const Place &place) { return place == PlaceType::kCPU; }
inline bool is_gpu_place(const Place &place) { return place == PlaceType::kGPU; }

}  // namespace paddle
