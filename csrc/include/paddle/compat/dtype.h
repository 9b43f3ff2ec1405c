// DataType, and how it corresponds to C++'s types and to the C ABI's.
#pragma once

#include "complex.h"
#include "errors.h"
#include "half.h"

// X(enumerator, C++ type, name, DLPack code), in the order of Paddle's numbering.
#define OPSDK_PD_DTYPES(X)                                         \
  X(BOOL, bool, "bool", OPSDK_BOOL)                                \
  X(UINT8, uint8_t, "uint8", OPSDK_UINT)                           \
  X(INT8, int8_t, "int8", OPSDK_INT)                               \
  X(UINT16, uint16_t, "uint16", OPSDK_UINT)                        \
  X(INT16, int16_t, "int16", OPSDK_INT)                            \
  X(UINT32, uint32_t, "uint32", OPSDK_UINT)                        \
  X(INT32, int32_t, "int32", OPSDK_INT)                            \
  X(UINT64, uint64_t, "uint64", OPSDK_UINT)                        \
  X(INT64, int64_t, "int64", OPSDK_INT)                            \
  X(FLOAT32, float, "float32", OPSDK_FLOAT)                        \
  X(FLOAT64, double, "float64", OPSDK_FLOAT)                       \
  X(COMPLEX64, ::paddle::complex64, "complex64", OPSDK_COMPLEX)    \
  X(COMPLEX128, ::paddle::complex128, "complex128", OPSDK_COMPLEX) \
  X(FLOAT16, ::paddle::float16, "float16", OPSDK_FLOAT)            \
  X(BFLOAT16, ::paddle::bfloat16, "bfloat16", OPSDK_BFLOAT)

// No tensor has these. They exist for the branches that are not taken.
#define OPSDK_PD_FLOAT8S(X)                                               \
  X(FLOAT8_E4M3FN, ::paddle::float8_e4m3fn, "float8_e4m3fn", OPSDK_FLOAT) \
  X(FLOAT8_E5M2, ::paddle::float8_e5m2, "float8_e5m2", OPSDK_FLOAT)

namespace paddle {

#define OPSDK_PD_ROW(NAME, type, name, code) NAME,
enum class DataType {
  UNDEFINED,
  OPSDK_PD_DTYPES(OPSDK_PD_ROW) OPSDK_PD_FLOAT8S(OPSDK_PD_ROW) NUM_DATA_TYPES
};
#undef OPSDK_PD_ROW

template <class T>
struct CppTypeToDataType;
template <DataType>
struct DataTypeToCppType;

#define OPSDK_PD_ROW(NAME, T, name, code)                       \
  template <>                                                   \
  struct CppTypeToDataType<T> {                                 \
    static constexpr DataType Type() { return DataType::NAME; } \
  };                                                            \
  template <>                                                   \
  struct DataTypeToCppType<DataType::NAME> {                    \
    using type = T;                                             \
  };
OPSDK_PD_DTYPES(OPSDK_PD_ROW)
OPSDK_PD_FLOAT8S(OPSDK_PD_ROW)
#undef OPSDK_PD_ROW

template <>
struct CppTypeToDataType<long long> : CppTypeToDataType<int64_t> {};

namespace detail {

template <class T>
constexpr DataType dtype_of = CppTypeToDataType<std::remove_cv_t<T>>::Type();

struct DataTypeFacts {
  const char *name;
  opsdk_dtype abi;
};

#define OPSDK_PD_ROW(NAME, type, name, code) {name, {code, sizeof(type) * 8, 1}},
constexpr DataTypeFacts kDataTypes[] = {
    {"undefined", {}}, OPSDK_PD_DTYPES(OPSDK_PD_ROW) OPSDK_PD_FLOAT8S(OPSDK_PD_ROW)};
#undef OPSDK_PD_ROW

inline const DataTypeFacts &facts(DataType dtype) {
  return kDataTypes[dtype > DataType::UNDEFINED && dtype < DataType::NUM_DATA_TYPES ? int(dtype)
                                                                                    : 0];
}

inline DataType from_abi(opsdk_dtype abi) {
  int index = int(DataType::NUM_DATA_TYPES) - 1;
  while (index &&
         (kDataTypes[index].abi.code != abi.code || kDataTypes[index].abi.bits != abi.bits))
    --index;
  return DataType(index);
}

inline bool is_float8(DataType dtype) { return dtype > DataType::BFLOAT16; }
inline bool is_supported(DataType dtype) {
  return dtype > DataType::UNDEFINED && !is_float8(dtype);
}
inline bool is_complex(DataType dtype) { return facts(dtype).abi.code == OPSDK_COMPLEX; }
inline bool is_integral(DataType dtype) { return dtype < DataType::FLOAT32; }

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse(const char *function, DataType dtype,
                                                          Location where = {}) {
  raise(OPSDK_UNIMPLEMENTED, where, "function ", function, " is not implemented for data type `",
        facts(dtype).name, "`");
}

}  // namespace detail

inline size_t SizeOf(DataType dtype) { return detail::facts(dtype).abi.bits / 8; }
inline std::string DataTypeToString(DataType dtype) { return detail::facts(dtype).name; }

inline std::ostream &operator<<(std::ostream &out, DataType dtype) {
  return out << detail::facts(dtype).name;
}

}  // namespace paddle
