// The memory behind tensors. During a call it is the host's, so that devices and checkers see it.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>

#include "dtype.h"
#include "gpu.h"
#include "shape.h"

namespace paddle::detail {

class Storage {
 public:
  // Memory that someone else owns.
  Storage(void *data, int64_t size, const Place &place) : data_(data), size_(size), place_(place) {}

  // New memory: the host's, or without a call its own.
  [[gnu::noinline]] Storage(opsdk_call *call, DataType dtype, const Shape &shape,
                            const Place &place)
      : place_(place) {
    if (!is_supported(dtype))
      fail(is_float8(dtype) ? OPSDK_UNIMPLEMENTED : OPSDK_INVALID_ARGUMENT,
           "a tensor cannot have the dtype ", dtype);
    for (int64_t size : shape) require(size >= 0, "sizes must not be negative, received ", size);
    require(!__builtin_mul_overflow(product(shape), SizeOf(dtype), &size_),
            "a tensor's size overflows 64 bits");
    if (!call) {
      own_ = own_memory(place, size_);
      if (!(data_ = own_.get())) throw std::bad_alloc();
      return;
    }
    if (int32_t status =
            call->allocate(call, &block_, facts(dtype).abi, int32_t(shape.size()), shape.data()))
      fail(status, call->error);
    data_ = block_.data;
    lender_ = call;
  }

  Storage(const Storage &) = delete;
  ~Storage() {
    if (lender_) lender_->release(lender_, data_);
  }

  char *data() const { return static_cast<char *>(data_); }
  int64_t size() const { return size_; }
  const Place &place() const { return place_; }

  // Makes this memory an output of `call`, if the host allocated it as just such a tensor.
  bool hand_over(opsdk_call *call, DataType dtype, const Shape &shape, opsdk_tensor *output) {
    if (lender_ != call || from_abi(block_.dtype) != dtype ||
        !std::equal(shape.begin(), shape.end(), block_.shape, block_.shape + block_.ndim))
      return false;
    *output = block_;
    lender_ = nullptr;
    return true;
  }

  // Moves to memory of its own, to outlive the call. If there is none, the tensor loses its data.
  void evacuate() noexcept {
    AnyPlace unchecked;
    own_ = own_memory(place_, size_);
    if (!own_) size_ = 0;
    if (size_) std::memcpy(own_.get(), data_, size_);
    if (lender_) lender_->release(lender_, data_);
    data_ = own_.get();
    lender_ = nullptr;
  }

 private:
  void *data_ = nullptr;
  int64_t size_ = 0;
  Place place_;
  opsdk_call *lender_ = nullptr;  // Set while the memory is to be given back.
  opsdk_tensor block_{};
  OwnMemory own_{nullptr, nullptr};
};

// The call that this thread is in. When it ends, tensors that live on, as statics do, are moved.
class CallScope {
 public:
  // `place` is that of the call's tensors, and of the memory that the host allocates for it.
  CallScope(opsdk_call *call, const Place &place) : call_(call), place_(place), outer_(current()) {
    current() = this;
  }
  CallScope(const CallScope &) = delete;
  ~CallScope() {
    current() = outer_;
    for (const auto &each : storages_)
      if (auto survivor = each.lock()) survivor->evacuate();
  }

  static const Place &place() { return current()->place_; }

  template <class Stream>
  static Stream stream() {
    return static_cast<Stream>(current() ? current()->call_->stream : nullptr);
  }

  static std::shared_ptr<Storage> borrow(const opsdk_tensor &argument) {
    int64_t size = opsdk_numel(&argument) * (argument.dtype.bits / 8);
    return current()->watched(std::make_shared<Storage>(argument.data, size, place()));
  }

  [[gnu::noinline]] static std::shared_ptr<Storage> allocate(DataType dtype, const Shape &shape,
                                                             const Place &where) {
    CallScope *scope = current();
    Place place = place_or(where, CPUPlace());
    bool is_calls = scope && place == scope->place_;
    if (!is_reachable(place) || (scope && !is_calls && is_gpu_place(place)))
      fail(OPSDK_FATAL, "the kernel asked for memory on ", place,
           ", which this call does not have");
    auto storage =
        std::make_shared<Storage>(is_calls ? scope->call_ : nullptr, dtype, shape, place);
    return is_calls ? scope->watched(std::move(storage)) : storage;
  }

 private:
  [[gnu::visibility("hidden")]] static CallScope *&current() {
    static thread_local CallScope *scope = nullptr;
    return scope;
  }

  [[gnu::noinline]] std::shared_ptr<Storage> watched(std::shared_ptr<Storage> storage) {
    if (storages_.size() == storages_.capacity()) {
      size_t alive = 0;
      for (auto &each : storages_)
        if (!each.expired()) storages_[alive++].swap(each);
      storages_.erase(storages_.begin() + alive, storages_.end());
      storages_.reserve(2 * alive + 8);
    }
    storages_.emplace_back(storage);
    return storage;
  }

  opsdk_call *call_;
  Place place_;
  CallScope *outer_;
  std::vector<std::weak_ptr<Storage>> storages_;
};

}  // namespace paddle::detail
