/* Transposes a square of elements that is one vector wide, in registers. */
#pragma once

#include <string.h>

#include "runtime/sizes.h"

enum { SQUARE_BYTES = 16 };

typedef uint8_t square_line __attribute__((vector_size(SQUARE_BYTES)));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (square_line){__VA_ARGS__})
#endif

/* Alternates the elements of `a` and `b`, from byte `n` of each. */
// clang-format off
#define ZIP(size, a, b, n) (                                                                       \
  size == 1 ? PICK(a, b, n, n+16, n+1, n+17, n+2, n+18, n+3, n+19,                                 \
                         n+4, n+20, n+5, n+21, n+6, n+22, n+7, n+23) :                             \
  size == 2 ? PICK(a, b, n, n+1, n+16, n+17, n+2, n+3, n+18, n+19,                                 \
                         n+4, n+5, n+20, n+21, n+6, n+7, n+22, n+23) :                             \
  size == 4 ? PICK(a, b, n, n+1, n+2, n+3, n+16, n+17, n+18, n+19,                                 \
                         n+4, n+5, n+6, n+7, n+20, n+21, n+22, n+23) :                             \
              PICK(a, b, n, n+1, n+2, n+3, n+4, n+5, n+6, n+7,                                     \
                         n+16, n+17, n+18, n+19, n+20, n+21, n+22, n+23))
// clang-format on

/* Each perfect shuffle moves one bit of an element's line number into its column number. */
SPECIALISED void transpose_square(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                                  int size) {
  const int side = SQUARE_BYTES / size;
  square_line lines[SQUARE_BYTES], next[SQUARE_BYTES];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) memcpy(&lines[i], from + i * from_pitch, SQUARE_BYTES);
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(side); ++round) {
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      next[2 * i] = ZIP(size, lines[i], lines[i + side / 2], 0);
      next[2 * i + 1] = ZIP(size, lines[i], lines[i + side / 2], 8);
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) lines[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) memcpy(to + i * to_pitch, &lines[i], SQUARE_BYTES);
}
