// The memory behind tensors. During a call it is the host's, so that devices and checkers see it.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>

#include "dtype.h"
#include "shape.h"

namespace paddle::detail {

class Storage {
 public:
  // Memory that someone else owns.
  explicit Storage(const opsdk_tensor &argument)
      : data_(argument.data), size_(opsdk_numel(&argument) * (argument.dtype.bits / 8)) {}

  // New memory: the host's, or without a call the heap's.
  [[gnu::noinline]] Storage(opsdk_call *call, DataType dtype, const Shape &shape) {
    require(SizeOf(dtype), "a tensor cannot have the dtype undefined");
    for (int64_t size : shape) require(size >= 0, "sizes must not be negative, received ", size);
    require(!__builtin_mul_overflow(product(shape), SizeOf(dtype), &size_),
            "a tensor's size overflows 64 bits");
    if (!call) {
      heap_.reset(new char[size_]);
      data_ = heap_.get();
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

  // Makes this memory an output of `call`, if the host allocated it as just such a tensor.
  bool hand_over(opsdk_call *call, DataType dtype, const Shape &shape, opsdk_tensor *output) {
    if (lender_ != call || from_abi(block_.dtype) != dtype ||
        !std::equal(shape.begin(), shape.end(), block_.shape, block_.shape + block_.ndim))
      return false;
    *output = block_;
    lender_ = nullptr;
    return true;
  }

  // Moves to the heap, to outlive the call. If the heap is full, the tensor loses its data.
  void evacuate() noexcept {
    heap_.reset(new (std::nothrow) char[size_]);
    if (!heap_) size_ = 0;
    if (size_) std::memcpy(heap_.get(), data_, size_);
    if (lender_) lender_->release(lender_, data_);
    data_ = heap_.get();
    lender_ = nullptr;
  }

 private:
  void *data_ = nullptr;
  int64_t size_ = 0;
  opsdk_call *lender_ = nullptr;  // Set while the memory is to be given back.
  opsdk_tensor block_{};
  std::unique_ptr<char[]> heap_;
};

// The call that this thread is in. When it ends, tensors that live on, as statics do, are moved.
class CallScope {
 public:
  explicit CallScope(opsdk_call *call) : call_(call), outer_(current()) { current() = this; }
  CallScope(const CallScope &) = delete;
  ~CallScope() {
    current() = outer_;
    for (const auto &each : storages_)
      if (auto survivor = each.lock()) survivor->evacuate();
  }

  static std::shared_ptr<Storage> borrow(const opsdk_tensor &argument) {
    return current()->watched(std::make_shared<Storage>(argument));
  }

  [[gnu::noinline]] static std::shared_ptr<Storage> allocate(DataType dtype, const Shape &shape) {
    CallScope *scope = current();
    auto storage = std::make_shared<Storage>(scope ? scope->call_ : nullptr, dtype, shape);
    return scope ? scope->watched(std::move(storage)) : storage;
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
  CallScope *outer_;
  std::vector<std::weak_ptr<Storage>> storages_;
};

}  // namespace paddle::detail
