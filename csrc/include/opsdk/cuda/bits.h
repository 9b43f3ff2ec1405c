// Integer intrinsics, casts of bits, and loads and stores with a hint for the cache.
#pragma once

#include "keywords.h"

namespace opsdk::cuda {

template <class To, class From>
OPSDK_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, from);
}

// A parameter of this type takes no part in deduction.
template <class T>
struct Given {
  using type = T;
};
template <class T>
using given = typename Given<T>::type;

}  // namespace opsdk::cuda

inline int __float_as_int(float x) { return opsdk::cuda::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return opsdk::cuda::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return opsdk::cuda::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return opsdk::cuda::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return opsdk::cuda::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return opsdk::cuda::bit_cast<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return unsigned(__brevll(x) >> 32); }

inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __mulhi(int x, int y) { return int(int64_t(x) * y >> 32); }
inline unsigned __umulhi(unsigned x, unsigned y) { return unsigned(uint64_t(x) * y >> 32); }
inline long long __mul64hi(long long x, long long y) { return __int128(x) * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}
inline int __hadd(int x, int y) { return int((int64_t(x) + y) >> 1); }
inline int __rhadd(int x, int y) { return int((int64_t(x) + y + 1) >> 1); }
inline unsigned __sad(int x, int y, unsigned z) { return (x > y ? x - y : y - x) + z; }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return (x > y ? x - y : y - x) + z; }

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) << shift % 32 >> 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return unsigned((uint64_t(high) << 32 | low) >> shift % 32);
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  uint64_t bytes = uint64_t(y) << 32 | x;
  unsigned result = 0;
  for (int k = 0; k < 4; ++k) result |= (bytes >> (selector >> 4 * k & 7) * 8 & 0xff) << 8 * k;
  return result;
}

inline int __dp4a(int x, int y, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(x >> shift) * int8_t(y >> shift);
  return sum;
}
inline unsigned __dp4a(unsigned x, unsigned y, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(x >> shift) * uint8_t(y >> shift);
  return sum;
}

#define OPSDK_LOAD(name)                  \
  template <class T>                      \
  OPSDK_INLINE T name(const T *address) { \
    return *address;                      \
  }
OPSDK_LOAD(__ldg)
OPSDK_LOAD(__ldca)
OPSDK_LOAD(__ldcg)
OPSDK_LOAD(__ldcs)
OPSDK_LOAD(__ldcv)
OPSDK_LOAD(__ldlu)
#undef OPSDK_LOAD

#define OPSDK_STORE(name)                                           \
  template <class T>                                                \
  OPSDK_INLINE void name(T *address, opsdk::cuda::given<T> value) { \
    *address = value;                                               \
  }
OPSDK_STORE(__stwb)
OPSDK_STORE(__stcg)
OPSDK_STORE(__stcs)
OPSDK_STORE(__stwt)
#undef OPSDK_STORE

// Such an address is of use only to PTX.
inline size_t __cvta_generic_to_shared(const void *address) { return size_t(address); }
