/* What an elementwise kernel may expect of C, where OpenCL C lacks it or means something else. */

typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX

#ifdef cl_khr_fp64
typedef double opsdk_widest;
#else
typedef float opsdk_widest;
#endif
#define OPSDK_WIDEST opsdk_widest

/* OpenCL's abs is only for integers, and makes them unsigned. */
OPSDK_OVERLOAD int opsdk_abs(int x) { return abs(x); }
OPSDK_OVERLOAD long opsdk_abs(long x) { return abs(x); }
OPSDK_OVERLOAD uint opsdk_abs(uint x) { return x; }
OPSDK_OVERLOAD ulong opsdk_abs(ulong x) { return x; }
OPSDK_OVERLOAD float opsdk_abs(float x) { return fabs(x); }
#ifdef cl_khr_fp64
OPSDK_OVERLOAD double opsdk_abs(double x) { return fabs(x); }
#endif
#undef abs
#define abs(x) opsdk_abs(x)

/* As in <tgmath.h>, integers and mixed arguments are computed in double. The names that end in f
 * are for float. */
#define OPSDK_WIDEN_1(name, a) \
  OPSDK_OVERLOAD opsdk_widest name(a x) { return name((opsdk_widest)x); }
#define OPSDK_WIDEN_2(name, a, b) \
  OPSDK_OVERLOAD opsdk_widest name(a x, b y) { return name((opsdk_widest)x, (opsdk_widest)y); }
#define OPSDK_BOTH_WAYS(name, a, b) OPSDK_WIDEN_2(name, a, b) OPSDK_WIDEN_2(name, b, a)
#ifdef cl_khr_fp64
#define OPSDK_WITH_DOUBLE(name, type) OPSDK_BOTH_WAYS(name, type, double)
#else
#define OPSDK_WITH_DOUBLE(name, type)
#endif
#define OPSDK_WITH(name, integer)                                      \
  OPSDK_WIDEN_2(name, integer, int) OPSDK_WIDEN_2(name, integer, long) \
  OPSDK_BOTH_WAYS(name, integer, float) OPSDK_WITH_DOUBLE(name, integer)
#define OPSDK_UNARY(name)                              \
  OPSDK_WIDEN_1(name, int) OPSDK_WIDEN_1(name, long)   \
  OPSDK_WIDEN_1(name, uint) OPSDK_WIDEN_1(name, ulong) \
  static inline float name##f(float x) { return name(x); }
#define OPSDK_BINARY(name)                                                    \
  OPSDK_WITH_DOUBLE(name, float) OPSDK_WITH(name, int) OPSDK_WITH(name, long) \
  static inline float name##f(float x, float y) { return name(x, y); }

OPSDK_UNARY(acos) OPSDK_UNARY(acosh) OPSDK_UNARY(asin) OPSDK_UNARY(asinh) OPSDK_UNARY(atan)
OPSDK_UNARY(atanh) OPSDK_UNARY(cbrt) OPSDK_UNARY(ceil) OPSDK_UNARY(cos) OPSDK_UNARY(cosh)
OPSDK_UNARY(erf) OPSDK_UNARY(erfc) OPSDK_UNARY(exp) OPSDK_UNARY(exp2) OPSDK_UNARY(expm1)
OPSDK_UNARY(fabs) OPSDK_UNARY(floor) OPSDK_UNARY(lgamma) OPSDK_UNARY(log) OPSDK_UNARY(log10)
OPSDK_UNARY(log1p) OPSDK_UNARY(log2) OPSDK_UNARY(rint) OPSDK_UNARY(round) OPSDK_UNARY(sin)
OPSDK_UNARY(sinh) OPSDK_UNARY(sqrt) OPSDK_UNARY(tan) OPSDK_UNARY(tanh) OPSDK_UNARY(tgamma)
OPSDK_UNARY(trunc) OPSDK_BINARY(atan2) OPSDK_BINARY(copysign) OPSDK_BINARY(fdim) OPSDK_BINARY(fmax)
OPSDK_BINARY(fmin) OPSDK_BINARY(fmod) OPSDK_BINARY(hypot) OPSDK_BINARY(pow) OPSDK_BINARY(remainder)

static inline float fmaf(float x, float y, float z) { return fma(x, y, z); }

/* Text is a str attr or a literal, which lie in different address spaces. */
#define OPSDK_STRCMP(left, right)                  \
  OPSDK_OVERLOAD int strcmp(left a, right b) {     \
    while (*a && (uchar)*a == (uchar)*b) ++a, ++b; \
    return (uchar)*a - (uchar)*b;                  \
  }
#define OPSDK_STRCMP_WITH(left) \
  OPSDK_STRCMP(left, __global const uchar *) OPSDK_STRCMP(left, __constant char *)
OPSDK_STRCMP_WITH(__global const uchar *) OPSDK_STRCMP_WITH(__constant char *)

/* The first work item to fail takes the first word of `failure`, and writes its message after it.
 * OpenCL C cannot format text, so the message is the check as it was written. */
static inline void opsdk_fail(__global char *failure, __constant char *message) {
  if (atomic_cmpxchg((volatile __global int *)failure, 0, 1)) return;
  for (int k = 0; k < 252 && message[k]; ++k) failure[4 + k] = message[k];
}

#define OPSDK_CHECK(condition, ...)                                               \
  do {                                                                            \
    if (!(condition)) {                                                           \
      opsdk_fail(opsdk_failure, "the check " #condition " failed " #__VA_ARGS__); \
      return;                                                                     \
    }                                                                             \
  } while (0)

/* In C these are free to be the names of slots, attrs and variables. */
#define constant opsdk_constant
#define generic opsdk_generic
#define global opsdk_global
#define half opsdk_half
#define kernel opsdk_kernel
#define local opsdk_local
#define private opsdk_private
