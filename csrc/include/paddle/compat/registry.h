// PD_BUILD_OP and its kin. Each library keeps a list of its own ops, which opsdk.load reads.
#pragma once

#include <string>

#include "inference_call.h"
#include "kernel_call.h"

// opsdk/native/paddle/registry.py mirrors this. A list is text, with a newline after each item.
struct opsdk_paddle_op {
  const opsdk_paddle_op *next;
  const char *name;
  int64_t order;  // 0 for a forward op, 1 for its gradient, and 2 for that one's.
  const char *inputs, *outputs, *attrs;
  const char *inplace;                            // An input and then its output, for each pair.
  opsdk_kernel kernel, infer_shape, infer_dtype;  // NULL where the source gives none.
  opsdk_kernel gpu_kernel;  // The same kernel, for a call whose tensors are on the GPU.
  // An infer function reads attrs if the op has fewer inputs than this.
  int64_t shape_reach, dtype_reach;
  // The loader works these out from the names. See KernelCall.
  const int64_t *updated;
  int64_t vec_output;
};

namespace paddle {

inline std::string Grad(const std::string &slot) { return slot + "@GRAD"; }
inline std::string Vec(const std::string &slot) { return slot + "@VECTOR"; }
inline std::string Optional(const std::string &slot) { return slot + "@OPTIONAL"; }
inline std::string New(const std::string &slot) { return slot + "@NEW"; }

namespace detail {

using ShapeCall = InferenceCall<Shape>;
using DtypeCall = InferenceCall<DataType>;

[[gnu::visibility("hidden")]] inline opsdk_paddle_op *newest_op = nullptr;

struct Definition : opsdk_paddle_op {
  Callable<KernelCall> kernel_function;
  Callable<ShapeCall> shape_function;
  Callable<DtypeCall> dtype_function;
  opsdk_kernel run_kernel, run_shape, run_dtype;
};

[[gnu::noinline]] inline int32_t run(const Definition &op, opsdk_call *call,
                                     PlaceType place) noexcept try {
  CallScope scope(call, place);
  // Autograd may share a gradient or make it read-only, so grad ops update copies.
  KernelCall arguments(call, op.updated, op.order > 0);
  op.kernel_function(arguments);
  arguments.finish(op.vec_output);
  return OPSDK_OK;
#ifdef OPSDK_PD_GPU
} catch (const opsdk::cuda::NoDevice &) {
  return opsdk_fail(call, OPSDK_UNIMPLEMENTED,
                    "it has no CPU path, as it launches a CUDA kernel; give it tensors on gpu");
#endif
} catch (...) {
  return report_exception(call);
}

template <class Call>
[[gnu::noinline]] int32_t infer(const Callable<Call> &function, opsdk_call *call) noexcept try {
  Call arguments(call);
  function(arguments);
  return OPSDK_OK;
} catch (...) {
  return report_exception(call);
}

// A view of a name that lives until the end of the PD_BUILD_OP statement.
struct Name {
  Name(const char *text) : text(text) {}
  Name(const std::string &text) : text(text.c_str()) {}
  const char *text;
};

}  // namespace detail

class OpMetaInfoBuilder {
  using Names = std::initializer_list<detail::Name>;

 public:
  // The type of `Tag` is unique, and so each op gets entry points of its own.
  template <class Tag>
  OpMetaInfoBuilder(Tag, const char *name, int order) {
    static detail::Definition op;
    op.run_kernel = [](opsdk_call *call) { return detail::run(op, call, PlaceType::kCPU); };
#ifdef OPSDK_PD_GPU
    op.gpu_kernel = [](opsdk_call *call) { return detail::run(op, call, PlaceType::kGPU); };
#endif
    op.run_shape = [](opsdk_call *call) { return detail::infer(op.shape_function, call); };
    op.run_dtype = [](opsdk_call *call) { return detail::infer(op.dtype_function, call); };
    op.name = name;
    op.order = order;
    op.next = std::exchange(detail::newest_op, &op);
    op_ = &op;
  }

  OpMetaInfoBuilder &Inputs(Names slots) { return list(op_->inputs, slots); }
  OpMetaInfoBuilder &Outputs(Names slots) { return list(op_->outputs, slots); }
  OpMetaInfoBuilder &Attrs(Names attrs) { return list(op_->attrs, attrs); }
  OpMetaInfoBuilder &Inputs(const std::vector<std::string> &slots) {
    return list(op_->inputs, slots);
  }
  OpMetaInfoBuilder &Outputs(const std::vector<std::string> &slots) {
    return list(op_->outputs, slots);
  }
  OpMetaInfoBuilder &Attrs(const std::vector<std::string> &attrs) {
    return list(op_->attrs, attrs);
  }

  OpMetaInfoBuilder &SetInplaceMap(std::initializer_list<Names> pairs) {
    for (Names pair : pairs) list(op_->inplace, pair);
    return *this;
  }

  OpMetaInfoBuilder &SetKernelFn(detail::Callable<detail::KernelCall> function) {
    op_->kernel_function = function;
    op_->kernel = op_->run_kernel;
    return *this;
  }

  OpMetaInfoBuilder &SetInferShapeFn(detail::Callable<detail::ShapeCall> function) {
    op_->shape_function = function;
    op_->infer_shape = op_->run_shape;
    op_->shape_reach = function.reach;
    return *this;
  }

  OpMetaInfoBuilder &SetInferDtypeFn(detail::Callable<detail::DtypeCall> function) {
    op_->dtype_function = function;
    op_->infer_dtype = op_->run_dtype;
    op_->dtype_reach = function.reach;
    return *this;
  }

 private:
  // Appends to a list, which is never freed: other threads may call the op while the process exits.
  template <class Items>
  [[gnu::cold, gnu::noinline]] OpMetaInfoBuilder &list(const char *&field, const Items &items) {
    std::string joined = field ? field : "";
    for (detail::Name item : items) joined.append(item.text).append("\n");
    std::free(const_cast<char *>(std::exchange(field, strdup(joined.c_str()))));
    return *this;
  }

  detail::Definition *op_;
};

}  // namespace paddle

extern "C" [[gnu::used, gnu::visibility("default")]] inline opsdk_paddle_op *opsdk_paddle_ops() {
  return paddle::detail::newest_op;
}

#define PD_KERNEL(...) ::paddle::detail::Callable<::paddle::detail::KernelCall>(&__VA_ARGS__)
#define PD_INFER_SHAPE(...) ::paddle::detail::Callable<::paddle::detail::ShapeCall>(&__VA_ARGS__)
#define PD_INFER_DTYPE(...) ::paddle::detail::Callable<::paddle::detail::DtypeCall>(&__VA_ARGS__)

#define OPSDK_PD_BUILD(variable, name, order)                    \
  [[maybe_unused]] static ::paddle::OpMetaInfoBuilder variable = \
      ::paddle::OpMetaInfoBuilder([] {}, name, order)

#define PD_BUILD_OP(name) OPSDK_PD_BUILD(opsdk_op_##name, #name, 0)
#define PD_BUILD_GRAD_OP(name) OPSDK_PD_BUILD(opsdk_grad_op_##name, #name, 1)
#define PD_BUILD_DOUBLE_GRAD_OP(name) OPSDK_PD_BUILD(opsdk_double_grad_op_##name, #name, 2)

#ifndef PD_BUILD_STATIC_OP
#define PD_BUILD_STATIC_OP(name) PD_BUILD_OP(static_op_##name)
#endif
