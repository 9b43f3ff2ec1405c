// One run of a kernel: its inputs as Tensors, and its results as the call's outputs.
#pragma once

#include "binding.h"
#include "creation.h"

namespace paddle::detail {

class KernelCall : public Arguments {
 public:
  using Item = Tensor;

  // `updated` holds for each output the input that the kernel updates in place, or -1. With
  // `copies`, the kernel is given a copy of that input to update, which becomes the output.
  KernelCall(opsdk_call *call, const int64_t *updated, bool copies)
      : Arguments{call, "the kernel", false},
        call_(call),
        updated_(updated),
        copies_(copies),
        outputs_(call->output_count) {}

  [[gnu::noinline]] Tensor item(int64_t input, int64_t k) const {
    Tensor tensor = borrowed(call->inputs[input].tensors[k]);
    return copies_ && output_of(input) >= 0 ? experimental::assign(tensor) : tensor;
  }

  Tensor *next_output() {
    require(pointers_ < call->output_count, "the kernel takes more outputs than the op declares");
    int64_t input = updated_[pointers_];
    bool present = input >= 0 && call->inputs[input].count == 1;
    outputs_[pointers_] = {present ? item(input, 0) : Tensor(CallScope::place())};
    return &outputs_[pointers_++][0];
  }

  void accept(Tensors returned) { returned_ = std::move(returned); }
  void accept(Tensor returned) { returned_.push_back(std::move(returned)); }

  // Each parameter passes through here afterwards: a kernel may have assigned to an in-place one.
  void observe(const Tensor &tensor) { note(&tensor, tensor.defined()); }
  void observe(const Tensors &tensors) { note(tensors.data(), tensors.size()); }
  template <class T>
  void observe(const optional<T> &value) {
    value ? observe(*value) : note(nullptr, 0);
  }
  template <class T>
  void observe(const T &) {}

  // `vec` is the output that holds a list and is not in place, or -1.
  [[gnu::noinline]] void finish(int64_t vec) {
    if (!pointers_) distribute(vec);
    // Results come first, because one may be a view of an input that is about to be overwritten.
    for (int64_t output = 0; output < call->output_count; ++output)
      if (is_allocated(output)) deliver(output, output == vec);
    for (int64_t output = 0; output < call->output_count; ++output)
      if (!is_allocated(output)) write_back(output);
  }

 private:
  [[gnu::noinline]] static Tensor borrowed(const opsdk_tensor &tensor) {
    Shape shape(tensor.shape, tensor.shape + tensor.ndim);
    return Tensor(View(from_abi(tensor.dtype), shape, CallScope::borrow(tensor)));
  }

  bool is_allocated(int64_t output) const { return copies_ || updated_[output] < 0; }

  int64_t output_of(int64_t input) const {
    int64_t output = call->output_count - 1;
    while (output >= 0 && updated_[output] != input) --output;
    return output;
  }

  [[gnu::noinline]] void note(const Tensor *tensors, size_t count) {
    int64_t output = output_of(inputs_taken++);
    if (output >= pointers_) outputs_[output] = Tensors(tensors, tensors + count);
  }

  // In-place outputs are left out of what a kernel returns, though older sources include them.
  void distribute(int64_t vec) {
    int64_t count = returned_.size(),
            fresh = std::count(updated_, updated_ + call->output_count, -1);
    bool includes_inplace = vec < 0 && count == call->output_count;
    if (!includes_inplace && (vec < 0 ? count != fresh : count < fresh - 1))
      fail(OPSDK_FATAL, "the kernel must return ", fresh, " tensors, and returned ", count);
    auto next = std::make_move_iterator(returned_.begin());
    for (int64_t output = 0; output < call->output_count; ++output) {
      if (updated_[output] >= 0 && !includes_inplace) continue;
      auto first = std::exchange(next, next + (output == vec ? count - fresh + 1 : 1));
      outputs_[output] = Tensors(first, next);
    }
  }

  void deliver(int64_t output, bool is_list) {
    opsdk_slot &slot = call_->outputs[output];
    Tensors &tensors = outputs_[output];
    auto has_data = [](const Tensor &t) { return t.initialized() || (t.defined() && !t.numel()); };
    if (!is_list && tensors.size() == 1 && !has_data(tensors[0])) tensors.clear();
    int64_t count = tensors.size();
    opsdk_tensor *results = count > slot.count ? spare_descriptors(count) : slot.tensors;
    for (int64_t k = 0; k < count; ++k) {
      require(has_data(tensors[k]), "the kernel returned a list with an uninitialized tensor");
      Tensor tensor = tensors[k].numel() ? tensors[k] : experimental::empty_like(tensors[k]);
      // An input, a view, a tensor on another place, or one that was returned twice is copied.
      if (!hand_over(tensor, results + k))
        hand_over(experimental::copy_to(tensor, CallScope::place(), true), results + k);
    }
    slot = {results, count};
  }

  bool hand_over(const Tensor &tensor, opsdk_tensor *output) const {
    const View &view = tensor.view();
    return !view.offset && view.strides.empty() &&
           view.storage->hand_over(call_, view.dtype, view.shape, output);
  }

  // They last until this thread's next call, by which time the host has read them.
  static opsdk_tensor *spare_descriptors(int64_t count) {
    static thread_local std::unique_ptr<opsdk_tensor[]> descriptors;
    descriptors.reset(new opsdk_tensor[count]);
    return descriptors.get();
  }

  void write_back(int64_t output) const {
    AnyPlace unchecked;
    const opsdk_slot &slot = call->outputs[output];
    const Tensors &tensors = outputs_[output];
    for (int64_t k = 0; k < std::min<int64_t>(slot.count, tensors.size()); ++k) {
      const Tensor &result = tensors[k];
      if (!result.initialized() ||
          (result.data() == slot.tensors[k].data && result.is_contiguous()))
        continue;
      const opsdk_tensor &target = slot.tensors[k];
      require(result.dtype() == from_abi(target.dtype) && result.numel() == opsdk_numel(&target),
              "the kernel changed the size or dtype of an in-place input");
      std::memmove(target.data, result.contiguous().data(),
                   result.numel() * SizeOf(result.dtype()));
    }
  }

  opsdk_call *call_;
  const int64_t *updated_;
  bool copies_;
  std::vector<Tensors> outputs_;
  Tensors returned_;
  int64_t pointers_ = 0;  // How many outputs the kernel takes as Tensor* parameters.
};

}  // namespace paddle::detail
