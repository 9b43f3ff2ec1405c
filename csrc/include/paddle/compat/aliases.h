// The other names that Paddle's types have had, and the macros that its headers leave behind.
#pragma once

#include "context.h"
#include "tensor.h"

#ifndef PADDLE_API
#define PADDLE_API
#endif
#ifndef UNUSED
#define UNUSED __attribute__((unused))
#endif
#define PD_LIKELY(condition) __builtin_expect(bool(condition), 1)
#define PD_UNLIKELY(condition) __builtin_expect(bool(condition), 0)

namespace paddle {
namespace experimental {
using paddle::AllocationType, paddle::CPUPlace, paddle::GPUPlace, paddle::Place;
using paddle::CppTypeToDataType, paddle::DataTypeToCppType, paddle::SizeOf;
using paddle::DataLayout, paddle::DataType, paddle::IntArray, paddle::Scalar, paddle::Tensor;
}  // namespace experimental

namespace platform {
using paddle::bfloat16, paddle::complex128, paddle::complex64, paddle::float16;
using paddle::CPUPlace, paddle::is_cpu_place, paddle::is_gpu_place, paddle::Place;
using CUDAPlace = GPUPlace;
}  // namespace platform

inline size_t size_of(DataType dtype) { return SizeOf(dtype); }
inline std::string ToString(DataType dtype) { return DataTypeToString(dtype); }
}  // namespace paddle

namespace phi {
using common::DDim, common::make_ddim, common::product, common::slice_ddim, common::vectorize;
using paddle::AllocationType, paddle::is_cpu_place, paddle::is_gpu_place, paddle::Place;
using paddle::bfloat16, paddle::complex128, paddle::complex64, paddle::float16;
using paddle::CppTypeToDataType, paddle::DataTypeToCppType, paddle::DataTypeToString;
using paddle::CPUPlace, paddle::GPUPinnedPlace, paddle::GPUPlace, paddle::XPUPlace;
using paddle::DataLayout, paddle::DataType, paddle::IntArray, paddle::Scalar, paddle::SizeOf;

namespace dtype {
using paddle::bfloat16, paddle::complex128, paddle::complex64, paddle::float16;
using paddle::float8_e4m3fn, paddle::float8_e5m2;
template <class T>
using complex = paddle::detail::Complex<T>;
}  // namespace dtype
}  // namespace phi

namespace common {
using paddle::DataLayout;
}
