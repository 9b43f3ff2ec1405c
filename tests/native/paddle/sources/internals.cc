// What sources reach for beyond paddle::Tensor: Python's header, DenseTensor, contexts and chance.
#include <Python.h>

#include "paddle/phi/api/include/context_pool.h"
#include "paddle/phi/core/dense_tensor.h"

namespace ex = paddle::experimental;
using paddle::DataType, paddle::Tensor;

PyMODINIT_FUNC PyInit_internals() { return nullptr; }

Tensor Internal(const Tensor &x, const std::string &name) {
  auto dense = std::make_shared<phi::DenseTensor>();
  dense->Resize(x.dims());
  if (name == "allocate_from") {
    size_t roomy = 2 * x.numel() * sizeof(float);
    void *data = dense->AllocateFrom(paddle::GetAllocator(x.place()), x.dtype(), roomy);
    std::memcpy(data, x.data(), roomy / 2);
    return Tensor(dense);
  }
  if (name == "context") {
    auto *context = ex::DeviceContextPool::Instance().Get(x.place());
    std::copy_n(x.data<float>(), x.numel(), context->Alloc<float>(dense.get()));
    return Tensor(dense);
  }
  if (name == "impl") {
    dense->ShareDataWith(*std::dynamic_pointer_cast<phi::DenseTensor>(x.impl()));
    dense->Resize(phi::make_ddim({1, x.numel()}));
    PD_CHECK(dense->data() == static_cast<const phi::DenseTensor *>(x.impl().get())->data());
    return Tensor(dense).sum({0}) + x * 0;
  }
  if (name == "workspace") {
    auto workspace = paddle::GetAllocator(x.place())->Allocate(x.numel() * sizeof(float));
    std::memcpy(workspace->ptr(), x.data(), workspace->size());
    return ex::assign(paddle::from_blob(workspace->ptr(), x.shape(), x.dtype()));
  }
  if (name == "old_argmax") return ex::argmax(x, 0, false, false, 2);
  if (name == "randint") return ex::randint(-2, 3, {4000});
  if (name == "randperm") return ex::randperm(100, DataType::INT32);
  if (name == "uniform") return ex::uniform({4000}, DataType::FLOAT32, 2, 4, 7);
  if (name == "gaussian") return ex::gaussian({4000}, 5, 2, 7, DataType::FLOAT64);
  if (name == "bernoulli") return ex::bernoulli(paddle::full({4000}, 0.25));
  PD_THROW("nothing is called ", name);
}

std::vector<Tensor> Kernel(const Tensor &x, const std::string &name) { return {Internal(x, name)}; }
PD_BUILD_OP(internal)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"name: std::string"})
    .SetKernelFn(PD_KERNEL(Kernel));
