/* What every program starts with: a type for each dtype, OPSDK_LOAD and OPSDK_STORE. */

#pragma OPENCL FP_CONTRACT OFF /* A fused multiply-add would not give the CPU's bits. */

#define OPSDK_OVERLOAD static inline __attribute__((overloadable))
#define OPSDK_LOAD(x, i) opsdk_load((x) + (i))
#define OPSDK_STORE(out, i, value) opsdk_store((out) + (i), value)

#define OPSDK_PLAIN(dtype, type)                                        \
  typedef type dtype;                                                   \
  OPSDK_OVERLOAD type opsdk_load(__global const type *x) { return *x; } \
  OPSDK_OVERLOAD void opsdk_store(__global type *out, type value) { *out = value; }

typedef uchar opsdk_bool;
OPSDK_PLAIN(opsdk_int8, char)
OPSDK_PLAIN(opsdk_int16, short)
OPSDK_PLAIN(opsdk_int32, int)
OPSDK_PLAIN(opsdk_int64, long)
OPSDK_PLAIN(opsdk_uint8, uchar)
OPSDK_PLAIN(opsdk_uint16, ushort)
OPSDK_PLAIN(opsdk_uint32, uint)
OPSDK_PLAIN(opsdk_uint64, ulong)
OPSDK_PLAIN(opsdk_float32, float)
OPSDK_PLAIN(opsdk_complex64, float2)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
OPSDK_PLAIN(opsdk_float64, double)
OPSDK_PLAIN(opsdk_complex128, double2)
#endif

/* The half types are structs, so that arithmetic on their bits does not compile. They need no
 * extension: a load widens to float, and a store rounds to nearest, ties to even. */
typedef struct {
  ushort bits;
} opsdk_float16;

typedef struct {
  ushort bits;
} opsdk_bfloat16;

OPSDK_OVERLOAD float opsdk_load(__global const opsdk_float16 *x) {
  return vload_half(0, (__global const half *)x);
}

OPSDK_OVERLOAD void opsdk_store(__global opsdk_float16 *out, float value) {
  vstore_half_rte(value, 0, (__global half *)out);
}

OPSDK_OVERLOAD float opsdk_load(__global const opsdk_bfloat16 *x) {
  return as_float((uint)x->bits << 16);
}

OPSDK_OVERLOAD void opsdk_store(__global opsdk_bfloat16 *out, float value) {
  uint bits = as_uint(value);
  out->bits = (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#ifdef cl_khr_fp64
/* A float that rounds to the same half as `value` does, which the nearest float may not: it keeps
 * 13 bits, and sets the last of them if any is dropped. */
static inline float opsdk_round_to_odd(double value) {
  ulong bits = as_ulong(value), dropped = (1UL << 40) - 1;
  return as_double((bits | ((bits & dropped) + dropped)) & ~dropped);
}

/* For what a float cannot hold. */
#define OPSDK_WIDE(type)                                                      \
  OPSDK_OVERLOAD void opsdk_store(__global opsdk_float16 *out, type value) {  \
    opsdk_store(out, opsdk_round_to_odd(value));                              \
  }                                                                           \
  OPSDK_OVERLOAD void opsdk_store(__global opsdk_bfloat16 *out, type value) { \
    opsdk_store(out, opsdk_round_to_odd(value));                              \
  }
OPSDK_WIDE(double) OPSDK_WIDE(int) OPSDK_WIDE(uint) OPSDK_WIDE(long) OPSDK_WIDE(ulong)
#endif

#ifdef OPSDK_DATA
typedef OPSDK_DATA data_t;
typedef __typeof__(opsdk_load((__global data_t *)0)) acc_t;
#endif
