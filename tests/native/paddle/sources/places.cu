// Whole ops in one .cu, which do what real sources do with places, streams and half types.
#include <curand_kernel.h>

#include "paddle/extension.h"
#include "paddle/phi/api/include/context_pool.h"
#include "paddle/phi/backends/gpu/gpu_primitives.h"

namespace ex = paddle::experimental;
using paddle::DataType, paddle::Tensor;

template <class T>
__global__ void Increment(T *x) {
  x[threadIdx.x] = x[threadIdx.x] + T(STEP);
}

template <class T>
__global__ void Count(T *total) {
  phi::CudaAtomicAdd(total, 1);
}

__global__ void Draw(uint32_t *out) {
  curandStatePhilox4_32_10_t state;
  curand_init(0, 0, threadIdx.x, &state);
  out[threadIdx.x] = curand(&state);
}

template <class T = float>
Tensor Incremented(Tensor x) {
  Increment<<<1, x.numel(), 0, x.stream()>>>(static_cast<T *>(x.data()));
  PADDLE_ENFORCE_GPU_SUCCESS(cudaGetLastError());
  return x;
}

Tensor Habit(const Tensor &x, const std::string &name) {
  Tensor own = ex::assign(x);
  if (name == "place") return paddle::full({}, x.is_gpu() + 2 * (x.place() == paddle::GPUPlace()));
  if (name == "launch") return Incremented(own);
  if (name == "half") return Incremented<half>(x.cast(DataType::FLOAT16)).cast(x.dtype());
  if (name == "maths")
    return Incremented(std::get<0>(ex::argsort(ex::cumsum(x * 2) - x)) - x.sum());
  if (name == "select") return Incremented(paddle::masked_select(x, x > paddle::full({}, 1)));
  if (name == "round_trip") {
    Tensor host = x.copy_to(paddle::CPUPlace(), true);
    host.data<float>()[0] = 10;
    return Incremented(host.copy_to(x.place(), true));
  }
  if (name == "old_style") {
    Tensor out(paddle::PlaceType::kGPU, x.shape());
    cudaMemcpy(out.mutable_data<float>(), x.data<float>(), 4 * x.size(), cudaMemcpyDeviceToDevice);
    return Incremented(out);
  }
  if (name == "context") {
    auto &pool = ex::DeviceContextPool::Instance();
    auto *context = static_cast<const phi::GPUContext *>(pool.Get(x.place()));
    PD_CHECK(context->stream() == x.stream() && context->GetSMCount() > 0);
    auto dense = std::make_shared<phi::DenseTensor>();
    context->Alloc<float>(&dense->Resize(x.dims()));
    Tensor out(dense);
    return Incremented(ex::assign_out_(x, out));
  }
  if (name == "static") {
    static Tensor kept = ex::assign(x);
    return Incremented(kept) * 0 + Incremented(own);
  }
  if (name == "atomics") {
    Tensor halves = paddle::zeros({}, DataType::BFLOAT16, x.place());
    Tensor whole = halves.cast(DataType::INT64);
    Count<<<2, 5>>>(halves.data<paddle::bfloat16>());
    Count<<<1, 3>>>(whole.data<int64_t>());
    return halves.cast(DataType::INT64) + whole;
  }
  if (name == "curand") {
    Tensor out = paddle::empty({4}, DataType::UINT32, x.place());
    Draw<<<1, 4>>>(out.data<uint32_t>());
    return out;
  }
  if (name == "no_threads") return Incremented(x.slice(0, 0));
  if (name == "host_reads_device") return paddle::full({}, x.data<float>()[1]);
  if (name == "device_reads_host") return Incremented(paddle::ones({3}));
  PD_THROW("no habit is called ", name);
}

std::vector<Tensor> Kernel(const Tensor &x, const std::string &name) { return {Habit(x, name)}; }
PD_BUILD_OP(habit)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"name: std::string"})
    .SetKernelFn(PD_KERNEL(Kernel));

void Bump(Tensor &x) { Incremented(x); }
PD_BUILD_OP(bump)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(Bump));
