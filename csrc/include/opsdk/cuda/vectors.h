// The vector types, with the alignments that a GPU insists on.
#pragma once

#include "keywords.h"

#define OPSDK_VECTORS(name, T)                                                  \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                         \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

OPSDK_VECTORS(char, signed char)
OPSDK_VECTORS(uchar, unsigned char)
OPSDK_VECTORS(short, short)
OPSDK_VECTORS(ushort, unsigned short)
OPSDK_VECTORS(int, int)
OPSDK_VECTORS(uint, unsigned)
OPSDK_VECTORS(long, long)
OPSDK_VECTORS(ulong, unsigned long)
OPSDK_VECTORS(longlong, long long)
OPSDK_VECTORS(ulonglong, unsigned long long)
OPSDK_VECTORS(float, float)
OPSDK_VECTORS(double, double)
#undef OPSDK_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
