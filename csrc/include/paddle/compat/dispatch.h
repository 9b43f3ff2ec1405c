// PD_DISPATCH_*_TYPES(dtype, "name", lambda): calls the lambda with `data_t` set to suit the dtype.
#pragma once

#include "dtype.h"

// Sources build dispatch macros of their own from these two.
#define PD_PRIVATE_CASE_TYPE_USING_HINT(name, dtype, type, alias, ...) \
  case dtype: {                                                        \
    using alias [[maybe_unused]] = type;                               \
    __VA_ARGS__();                                                     \
    break;                                                             \
  }
#define PD_PRIVATE_CASE_TYPE(name, dtype, type, ...) \
  PD_PRIVATE_CASE_TYPE_USING_HINT(name, dtype, type, data_t, __VA_ARGS__)

#define OPSDK_PD_CASE(NAME, ...)                   \
  PD_PRIVATE_CASE_TYPE(, ::paddle::DataType::NAME, \
                       ::paddle::DataTypeToCppType<::paddle::DataType::NAME>::type, __VA_ARGS__)

#define OPSDK_PD_FLOATING(...) \
  OPSDK_PD_CASE(FLOAT32, __VA_ARGS__) OPSDK_PD_CASE(FLOAT64, __VA_ARGS__)
#define OPSDK_PD_HALF(...) OPSDK_PD_CASE(FLOAT16, __VA_ARGS__) OPSDK_PD_CASE(BFLOAT16, __VA_ARGS__)
#define OPSDK_PD_COMPLEX(...) \
  OPSDK_PD_CASE(COMPLEX64, __VA_ARGS__) OPSDK_PD_CASE(COMPLEX128, __VA_ARGS__)
#define OPSDK_PD_INTEGRAL(...)      \
  OPSDK_PD_CASE(INT8, __VA_ARGS__)  \
  OPSDK_PD_CASE(UINT8, __VA_ARGS__) \
  OPSDK_PD_CASE(INT16, __VA_ARGS__) \
  OPSDK_PD_CASE(INT32, __VA_ARGS__) \
  OPSDK_PD_CASE(INT64, __VA_ARGS__)
#define OPSDK_PD_BASE_INTEGRAL(...) \
  OPSDK_PD_CASE(INT32, __VA_ARGS__) OPSDK_PD_CASE(INT64, __VA_ARGS__)
#define OPSDK_PD_BOOL_AND_HALF(...) OPSDK_PD_CASE(BOOL, __VA_ARGS__) OPSDK_PD_HALF(__VA_ARGS__)
#define OPSDK_PD_NOT_INTEGRAL(...) OPSDK_PD_FLOATING(__VA_ARGS__) OPSDK_PD_COMPLEX(__VA_ARGS__)
#define OPSDK_PD_NONE(...)

// The name is only quoted, never evaluated: sources pass things that would not compile.
#define OPSDK_PD_DISPATCH(FIRST, SECOND, THIRD, dtype, name, ...)            \
  [&] {                                                                      \
    switch (const ::paddle::DataType opsdk_dtype_ = (dtype); opsdk_dtype_) { \
      OPSDK_PD_##FIRST(__VA_ARGS__);                                         \
      OPSDK_PD_##SECOND(__VA_ARGS__);                                        \
      OPSDK_PD_##THIRD(__VA_ARGS__);                                         \
      default:                                                               \
        ::paddle::detail::refuse(#name, opsdk_dtype_, OPSDK_PD_HERE);        \
    }                                                                        \
  }()

#define PD_DISPATCH_FLOATING_TYPES(...) OPSDK_PD_DISPATCH(FLOATING, NONE, NONE, __VA_ARGS__)
#define PD_DISPATCH_INTEGRAL_TYPES(...) OPSDK_PD_DISPATCH(INTEGRAL, NONE, NONE, __VA_ARGS__)
#define PD_DISPATCH_COMPLEX_TYPES(...) OPSDK_PD_DISPATCH(COMPLEX, NONE, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_HALF_TYPES(...) \
  OPSDK_PD_DISPATCH(FLOATING, HALF, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES(...) \
  OPSDK_PD_DISPATCH(FLOATING, INTEGRAL, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES(...) \
  OPSDK_PD_DISPATCH(FLOATING, COMPLEX, NONE, __VA_ARGS__)
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES(...) \
  OPSDK_PD_DISPATCH(FLOATING, INTEGRAL, COMPLEX, __VA_ARGS__)

#define PD_VISIT_BASE_INTEGRAL_TYPES(...) OPSDK_PD_DISPATCH(BASE_INTEGRAL, NONE, NONE, __VA_ARGS__)
#define PD_VISIT_BOOL_AND_FLOATING_AND_INTEGRAL_TYPES(...) \
  OPSDK_PD_DISPATCH(BOOL_AND_HALF, FLOATING, INTEGRAL, __VA_ARGS__)
#define PD_VISIT_ALL_TYPES(...) \
  OPSDK_PD_DISPATCH(BOOL_AND_HALF, NOT_INTEGRAL, INTEGRAL, __VA_ARGS__)

#define PD_VISIT_FLOATING_TYPES PD_DISPATCH_FLOATING_TYPES
#define PD_VISIT_INTEGRAL_TYPES PD_DISPATCH_INTEGRAL_TYPES
#define PD_VISIT_COMPLEX_TYPES PD_DISPATCH_COMPLEX_TYPES
#define PD_VISIT_FLOATING_AND_HALF_TYPES PD_DISPATCH_FLOATING_AND_HALF_TYPES
#define PD_VISIT_FLOATING_AND_INTEGRAL_TYPES PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES
#define PD_VISIT_FLOATING_AND_COMPLEX_TYPES PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES
#define PD_VISIT_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES \
  PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES
