// A 16-bit floating type, its pairs and their functions. The file that includes this one says:
//
//   OPSDK_T, OPSDK_T2     the names of the type and of a pair
//   OPSDK_RAW, OPSDK_RAW2 the names of their bits
//   OPSDK_WORD            how the names of functions spell it, as in __float2half
//   OPSDK_FORMAT          how <opsdk/half.h> spells it

#include <opsdk/half.h>

#include "atomics.h"
#include "narrowing.h"
#include "vectors.h"

#define OPSDK_NAME(before, after) OPSDK_JOIN(before, OPSDK_WORD, after)

struct alignas(2) OPSDK_RAW {
  unsigned short x;
};
struct alignas(4) OPSDK_RAW2 {
  unsigned short x, y;
};

struct OPSDK_T {
  unsigned short __x;

  OPSDK_T() = default;
  constexpr OPSDK_T(OPSDK_RAW raw) : __x(raw.x) {}
  OPSDK_INLINE OPSDK_T(float value) : __x(OPSDK_JOIN(opsdk_to_, OPSDK_FORMAT, )(value).bits) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  OPSDK_INLINE OPSDK_T(Number value) : OPSDK_T(opsdk::cuda::rounded_to_odd(value)) {}
  template <class Other, class = typename Other::opsdk_narrow>
  OPSDK_INLINE explicit OPSDK_T(Other other) : OPSDK_T(float(other)) {}
  template <class = void>
  OPSDK_INLINE OPSDK_T(const volatile OPSDK_T &other) : __x(other.__x) {}

  template <class Number, std::enable_if_t<std::is_convertible_v<Number, float>, int> = 0>
  OPSDK_INLINE OPSDK_T &operator=(Number value) {
    __x = OPSDK_T(value).__x;
    return *this;
  }
  template <class = void>
  OPSDK_INLINE void operator=(OPSDK_T other) volatile {
    __x = other.__x;
  }

  OPSDK_INLINE operator OPSDK_RAW() const { return {__x}; }
  OPSDK_INLINE operator float() const { return OPSDK_JOIN(opsdk_from_, OPSDK_FORMAT, )({__x}); }
  OPSDK_INLINE operator float() const volatile { return OPSDK_T(OPSDK_RAW{__x}); }

  using opsdk_narrow = void;
};

struct alignas(4) OPSDK_T2 {
  OPSDK_T x, y;

  OPSDK_T2() = default;
  constexpr OPSDK_T2(OPSDK_T x, OPSDK_T y) : x(x), y(y) {}
  constexpr OPSDK_T2(OPSDK_RAW2 raw) : x(OPSDK_RAW{raw.x}), y(OPSDK_RAW{raw.y}) {}
  OPSDK_INLINE operator OPSDK_RAW2() const { return {x.__x, y.__x}; }
};

// Conversions.

inline short OPSDK_NAME(__, _as_short)(OPSDK_T a) { return a.__x; }
inline unsigned short OPSDK_NAME(__, _as_ushort)(OPSDK_T a) { return a.__x; }
inline OPSDK_T OPSDK_NAME(__ushort_as_, )(unsigned short bits) { return OPSDK_RAW{bits}; }
inline OPSDK_T OPSDK_NAME(__short_as_, )(short bits) { return OPSDK_RAW{(unsigned short)bits}; }
inline float OPSDK_NAME(__, 2float)(OPSDK_T a) { return a; }
inline OPSDK_T OPSDK_NAME(__float2, )(float a) { return a; }
inline OPSDK_T OPSDK_NAME(__double2, )(double a) { return a; }

#define OPSDK_FROM(name, From)                                                                  \
  inline OPSDK_T OPSDK_NAME(name, _rn)(From a) { return a; }                                    \
  inline OPSDK_T OPSDK_NAME(name, _ru)(From a) { return opsdk::cuda::rounded<OPSDK_T>(a, 1); }  \
  inline OPSDK_T OPSDK_NAME(name, _rd)(From a) { return opsdk::cuda::rounded<OPSDK_T>(a, -1); } \
  inline OPSDK_T OPSDK_NAME(name, _rz)(From a) {                                                \
    return opsdk::cuda::rounded<OPSDK_T>(a, a > 0 ? -1 : 1);                                    \
  }
#define OPSDK_INTEGER(name, To)                       \
  OPSDK_FROM(__##name##2, To)                         \
  inline To OPSDK_NAME(__, 2##name##_rn)(OPSDK_T a) { \
    return opsdk::cuda::saturated<To>(rintf(a));      \
  }                                                   \
  inline To OPSDK_NAME(__, 2##name##_rz)(OPSDK_T a) { \
    return opsdk::cuda::saturated<To>(truncf(a));     \
  }                                                   \
  inline To OPSDK_NAME(__, 2##name##_ru)(OPSDK_T a) { \
    return opsdk::cuda::saturated<To>(ceilf(a));      \
  }                                                   \
  inline To OPSDK_NAME(__, 2##name##_rd)(OPSDK_T a) { \
    return opsdk::cuda::saturated<To>(floorf(a));     \
  }
OPSDK_FROM(__float2, float)
OPSDK_INTEGER(short, short)
OPSDK_INTEGER(ushort, unsigned short)
OPSDK_INTEGER(int, int)
OPSDK_INTEGER(uint, unsigned)
OPSDK_INTEGER(ll, long long)
OPSDK_INTEGER(ull, unsigned long long)

inline OPSDK_T2 OPSDK_NAME(make_, 2)(OPSDK_T x, OPSDK_T y) { return {x, y}; }
inline OPSDK_T2 OPSDK_NAME(__halves2, 2)(OPSDK_T x, OPSDK_T y) { return {x, y}; }
inline OPSDK_T2 OPSDK_NAME(OPSDK_NAME(__, 2), 2)(OPSDK_T a) { return {a, a}; }
inline OPSDK_T2 OPSDK_NAME(__float2, 2_rn)(float a) { return {a, a}; }
inline OPSDK_T2 OPSDK_NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline OPSDK_T2 OPSDK_NAME(__float22, 2_rn)(float2 a) { return {a.x, a.y}; }
inline float2 OPSDK_NAME(__, 22float2)(OPSDK_T2 a) { return {a.x, a.y}; }
inline float __low2float(OPSDK_T2 a) { return a.x; }
inline float __high2float(OPSDK_T2 a) { return a.y; }
inline OPSDK_T OPSDK_NAME(__low2, )(OPSDK_T2 a) { return a.x; }
inline OPSDK_T OPSDK_NAME(__high2, )(OPSDK_T2 a) { return a.y; }
inline OPSDK_T2 OPSDK_NAME(__low2, 2)(OPSDK_T2 a) { return {a.x, a.x}; }
inline OPSDK_T2 OPSDK_NAME(__high2, 2)(OPSDK_T2 a) { return {a.y, a.y}; }
inline OPSDK_T2 OPSDK_NAME(__lows2, 2)(OPSDK_T2 a, OPSDK_T2 b) { return {a.x, b.x}; }
inline OPSDK_T2 OPSDK_NAME(__highs2, 2)(OPSDK_T2 a, OPSDK_T2 b) { return {a.y, b.y}; }
inline OPSDK_T2 __lowhigh2highlow(OPSDK_T2 a) { return {a.y, a.x}; }

// Arithmetic. A float has enough bits that to round its result again does no harm.

#define OPSDK_UNARY(name, pair_name, value) \
  inline OPSDK_T name(OPSDK_T narrow) {     \
    float a = narrow;                       \
    return value;                           \
  }                                         \
  inline OPSDK_T2 pair_name(OPSDK_T2 a) { return {name(a.x), name(a.y)}; }
#define OPSDK_BINARY(name, pair_name, value)         \
  inline OPSDK_T name(OPSDK_T left, OPSDK_T right) { \
    float a = left, b = right;                       \
    return value;                                    \
  }                                                  \
  inline OPSDK_T2 pair_name(OPSDK_T2 a, OPSDK_T2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define OPSDK_TERNARY(name, pair_name, value)                        \
  inline OPSDK_T name(OPSDK_T left, OPSDK_T right, OPSDK_T addend) { \
    double sum = fma(double(left), double(right), double(addend));   \
    return value;                                                    \
  }                                                                  \
  inline OPSDK_T2 pair_name(OPSDK_T2 a, OPSDK_T2 b, OPSDK_T2 c) {    \
    return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)};               \
  }
#define OPSDK_FUNCTION(name, value) OPSDK_UNARY(h##name, h2##name, value)

#define OPSDK_OPERATORS(T, sign, function)                    \
  inline T operator sign(T a, T b) { return function(a, b); } \
  OPSDK_INLINE T &operator sign## = (T & a, T b) { return a = function(a, b); }
#define OPSDK_ARITHMETIC(name, sign)                                                      \
  OPSDK_BINARY(__h##name, __h##name##2, a sign b)                                         \
  OPSDK_BINARY(__h##name##_rn, __h##name##2_rn, a sign b)                                 \
  OPSDK_BINARY(__h##name##_sat, __h##name##2_sat, opsdk::cuda::clamped_to_unit(a sign b)) \
  OPSDK_OPERATORS(OPSDK_T, sign, __h##name)                                               \
  OPSDK_OPERATORS(OPSDK_T2, sign, __h##name##2)

OPSDK_ARITHMETIC(add, +)
OPSDK_ARITHMETIC(sub, -)
OPSDK_ARITHMETIC(mul, *)
OPSDK_BINARY(__hdiv, __h2div, a / b)
OPSDK_OPERATORS(OPSDK_T, /, __hdiv)
OPSDK_OPERATORS(OPSDK_T2, /, __h2div)
OPSDK_BINARY(__hmax, __hmax2, fmaxf(a, b))
OPSDK_BINARY(__hmin, __hmin2, fminf(a, b))
OPSDK_BINARY(__hmax_nan, __hmax2_nan, a != a || b != b ? NAN : fmaxf(a, b))
OPSDK_BINARY(__hmin_nan, __hmin2_nan, a != a || b != b ? NAN : fminf(a, b))
OPSDK_TERNARY(__hfma, __hfma2, sum)
OPSDK_TERNARY(__hfma_sat, __hfma2_sat, opsdk::cuda::clamped_to_unit(sum))
OPSDK_TERNARY(__hfma_relu, __hfma2_relu, sum < 0 ? 0 : sum)
OPSDK_UNARY(__hneg, __hneg2, -a)
OPSDK_UNARY(__habs, __habs2, fabsf(a))
OPSDK_FUNCTION(ceil, ceilf(a))
OPSDK_FUNCTION(floor, floorf(a))
OPSDK_FUNCTION(rint, rintf(a))
OPSDK_FUNCTION(trunc, truncf(a))
OPSDK_FUNCTION(sin, sinf(a))
OPSDK_FUNCTION(cos, cosf(a))
OPSDK_FUNCTION(tanh, tanhf(a))
OPSDK_FUNCTION(exp, expf(a))
OPSDK_FUNCTION(exp2, exp2f(a))
OPSDK_FUNCTION(exp10, exp10f(a))
OPSDK_FUNCTION(log, logf(a))
OPSDK_FUNCTION(log2, log2f(a))
OPSDK_FUNCTION(log10, log10f(a))
OPSDK_FUNCTION(sqrt, sqrtf(a))
OPSDK_FUNCTION(rsqrt, 1 / sqrtf(a))
OPSDK_FUNCTION(rcp, 1 / a)

inline OPSDK_T operator+(OPSDK_T a) { return a; }
inline OPSDK_T operator-(OPSDK_T a) { return __hneg(a); }
inline OPSDK_T2 operator+(OPSDK_T2 a) { return a; }
inline OPSDK_T2 operator-(OPSDK_T2 a) { return __hneg2(a); }
OPSDK_INLINE OPSDK_T &operator++(OPSDK_T &a) { return a += OPSDK_T(1); }
OPSDK_INLINE OPSDK_T &operator--(OPSDK_T &a) { return a -= OPSDK_T(1); }

// Comparisons. A name that ends in u is true of a NaN, and one with b is true if both halves are.

#define OPSDK_TEST(name, value)                          \
  inline bool __h##name(OPSDK_T left, OPSDK_T right) {   \
    float a = left, b = right;                           \
    return value;                                        \
  }                                                      \
  inline OPSDK_T2 __h##name##2(OPSDK_T2 a, OPSDK_T2 b) { \
    return {__h##name(a.x, b.x), __h##name(a.y, b.y)};   \
  }                                                      \
  inline bool __hb##name##2(OPSDK_T2 a, OPSDK_T2 b) {    \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);   \
  }
#define OPSDK_COMPARISON(name, sign)                                                 \
  OPSDK_TEST(name, a == a && b == b && a sign b)                                     \
  OPSDK_TEST(name##u, a != a || b != b || a sign b)                                  \
  inline bool operator sign(OPSDK_T a, OPSDK_T b) { return float(a) sign float(b); } \
  inline bool operator sign(OPSDK_T2 a, OPSDK_T2 b) { return a.x sign b.x && a.y sign b.y; }

OPSDK_COMPARISON(eq, ==)
OPSDK_COMPARISON(ne, !=)
OPSDK_COMPARISON(lt, <)
OPSDK_COMPARISON(le, <=)
OPSDK_COMPARISON(gt, >)
OPSDK_COMPARISON(ge, >=)

inline bool __hisnan(OPSDK_T a) { return a != a; }
inline OPSDK_T2 __hisnan2(OPSDK_T2 a) { return {__hisnan(a.x), __hisnan(a.y)}; }
inline int __hisinf(OPSDK_T a) { return (float(a) == INFINITY) - (float(a) == -INFINITY); }

OPSDK_INLINE OPSDK_T atomicAdd(OPSDK_T *address, OPSDK_T value) {
  return opsdk::cuda::add_floating<uint16_t>(address, value);
}
OPSDK_INLINE OPSDK_T2 atomicAdd(OPSDK_T2 *address, OPSDK_T2 value) {
  return opsdk::cuda::add_floating<uint32_t>(address, value);
}

#undef OPSDK_COMPARISON
#undef OPSDK_TEST
#undef OPSDK_ARITHMETIC
#undef OPSDK_OPERATORS
#undef OPSDK_FUNCTION
#undef OPSDK_TERNARY
#undef OPSDK_BINARY
#undef OPSDK_UNARY
#undef OPSDK_INTEGER
#undef OPSDK_FROM
#undef OPSDK_NAME
#undef OPSDK_FORMAT
#undef OPSDK_WORD
#undef OPSDK_RAW2
#undef OPSDK_RAW
#undef OPSDK_T2
#undef OPSDK_T
