/* What the statements for one row are written in. Not part of the ABI, and also valid OpenCL C.
 *
 * A frame, such as rows.h, adds OPSDK_BUFFER and OPSDK_FAIL. */
#ifndef OPSDK_GENERATED_ROW_H
#define OPSDK_GENERATED_ROW_H

#ifndef OPSDK_WIDEST
#define OPSDK_WIDEST double
#endif

/* A frame may fetch a later row meanwhile: so many eighths of a block for each that is computed. */
#ifndef OPSDK_PREFETCH
#define OPSDK_PREFETCH(share) (void)0
#endif

/* gcc would unroll a short loop of known length first, and then fail to vectorise it. */
#ifdef __clang__
#define OPSDK_VECTORISED OPSDK_INDEPENDENT
#else
#define OPSDK_VECTORISED OPSDK_INDEPENDENT _Pragma("GCC unroll 1")
#endif

/* A NaN on the right is passed over, and one on the left stays. */
#define OPSDK_SUM(a, b) ((a) + (b))
#define OPSDK_MAX(a, b) ((b) > (a) ? (b) : (a))
#define OPSDK_MIN(a, b) ((b) < (a) ? (b) : (a))

#define OPSDK_TRAPS(b) ((b) == 0 || ((b) < 0 && (b) == -1))
#define OPSDK_QUOTIENT(a, b) (OPSDK_TRAPS(b) ? (a) * (b) : (a) / (b))
#define OPSDK_REMAINDER(a, b) (OPSDK_TRAPS(b) ? 0 : (a) % (b))

/* A product of two counts, which is too large to allocate if it would overflow. An empty axis
 * counts as 1, since a branch that is not taken may go to its index 0. */
OPSDK_INLINE int64_t opsdk_area(int64_t a, int64_t b) {
  a = OPSDK_MAX(a, 1), b = OPSDK_MAX(b, 1);
  return (a | b) >> 31 && a > INT64_MAX / b ? INT64_MAX : a * b;
}

/* A fold goes over an axis in stretches, and over a stretch in blocks that have one element for
 * each lane. Nothing here depends on the machine, and so neither does the order of a sum. */
enum { OPSDK_BLOCK = 32, OPSDK_STRETCH = 2048 };

#define OPSDK_FOR_STRETCHES(start, count)                                        \
  for (int64_t start = 0, opsdk_stop;                                            \
       opsdk_stop = OPSDK_MIN(start + OPSDK_STRETCH, count), start < opsdk_stop; \
       start = opsdk_stop)

#define OPSDK_LANES(type, lanes, nothing) \
  type lanes[OPSDK_BLOCK];                \
  for (int opsdk_lane = 0; opsdk_lane < OPSDK_BLOCK; ++opsdk_lane) lanes[opsdk_lane] = nothing

#define OPSDK_FOR_WHOLE_BLOCKS(start, share)              \
  int64_t opsdk_block = start;                            \
  for (; opsdk_block + OPSDK_BLOCK <= opsdk_stop;         \
       OPSDK_PREFETCH(share), opsdk_block += OPSDK_BLOCK) \
  OPSDK_INDEPENDENT for (int64_t opsdk_lane = 0; opsdk_lane < OPSDK_BLOCK; ++opsdk_lane)

#define OPSDK_FOR_LAST_BLOCK \
  OPSDK_VECTORISED for (int64_t opsdk_lane = 0; opsdk_lane < opsdk_stop - opsdk_block; ++opsdk_lane)

/* Where indices slide along a row, the blocks that are clear of its ends get their own loop. */
#define OPSDK_FOR_BLOCKS(start, share)                        \
  for (int64_t opsdk_block = start; opsdk_block < opsdk_stop; \
       OPSDK_PREFETCH(share), opsdk_block += OPSDK_BLOCK)

#define OPSDK_IF_CLEAR(windows)                                  \
  if (opsdk_block + OPSDK_BLOCK <= opsdk_stop && (windows) >= 0) \
  OPSDK_VECTORISED for (int64_t opsdk_lane = 0; opsdk_lane < OPSDK_BLOCK; ++opsdk_lane)

#define OPSDK_FOR_LANES                                                                       \
  for (int64_t opsdk_lane = 0; opsdk_lane < OPSDK_MIN(opsdk_stop - opsdk_block, OPSDK_BLOCK); \
       ++opsdk_lane)

/* The index for a block's first lane, or -1 if only some of its lanes are within the row. If none
 * is, they are on a branch that is not taken, and any part of the row will do. */
OPSDK_INLINE int64_t opsdk_window(int64_t first, int64_t step, int64_t size) {
  int64_t reach = step * (OPSDK_BLOCK - 1), back = OPSDK_MAX(-reach, 0), on = OPSDK_MAX(reach, 0);
  if (back + on >= size) return -1;
  if (first >= back && first < size - on) return first;
  return first < -on || first >= size + back ? back : -1;
}

#define OPSDK_HALVE(combine, lanes, width)                                                        \
  OPSDK_VECTORISED for (int opsdk_lane = 0; opsdk_lane < width; ++opsdk_lane) lanes[opsdk_lane] = \
      combine(lanes[opsdk_lane], lanes[opsdk_lane + width])

#define OPSDK_GATHER(combine, total, lanes, start) \
  if (opsdk_stop - start > 8) {                    \
    OPSDK_HALVE(combine, lanes, 16);               \
    OPSDK_HALVE(combine, lanes, 8);                \
  }                                                \
  OPSDK_HALVE(combine, lanes, 4);                  \
  OPSDK_HALVE(combine, lanes, 2);                  \
  OPSDK_HALVE(combine, lanes, 1);                  \
  total = combine(total, lanes[0])

/* For a body that runs as plain C: an index that is within its size, or else a failure. */
#define OPSDK_LENGTH(array)                                                 \
  (__builtin_types_compatible_p(__typeof__(array), __typeof__(&(array)[0])) \
       ? INT64_MAX                                                          \
       : (int64_t)(sizeof(array) / sizeof *(array)))
#define OPSDK_AT(index, size, name, role)                                       \
  ({                                                                            \
    const int64_t opsdk_at = (index) | 0;                                       \
    if (opsdk_at < 0 || opsdk_at >= (size))                                     \
      OPSDK_FAIL(OPSDK_OUT_OF_RANGE,                                            \
                 "in line %d of the " role ", the index %lld is outside '" name \
                 "', whose size is %lld",                                       \
                 __LINE__, opsdk_at, (int64_t)(size));                          \
    opsdk_at;                                                                   \
  })

#endif
