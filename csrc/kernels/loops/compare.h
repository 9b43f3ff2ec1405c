/* Defines compare_table. Each step compares as many elements as a vector has bytes, so that their
 * answers fill one. */
#include "kernels/loops/vector.h"
#include "runtime/cache.h"

#if VECTOR_BYTES == 64
#include "kernels/loops/mask_bits.h"
#else
#include "kernels/loops/mask_lanes.h"
#endif

enum { READ_AHEAD_BYTES = 2048 };

/* Half types need no conversion. As integers their magnitudes are in order, with NaNs above
 * infinity, and negating those with a sign bit makes the two zeros equal. */
INLINE mask relate_halves(relation how, i16s x, i16s y, int16_t infinity) {
  i16s x_size = x & 0x7fff, y_size = y & 0x7fff, x_sign = x >> 15, y_sign = y >> 15;
  i16s least_nan = (i16s){0} + (int16_t)(infinity + 1);
  mask ordered = RELATE(LESS, i16s, x_size, least_nan) & RELATE(LESS, i16s, y_size, least_nan);
  return RELATE(how, i16s, (x_size ^ x_sign) - x_sign, (y_size ^ y_sign) - y_sign) & ordered;
}

/* Complex numbers give a mask for each part. */
INLINE mask relate(element type, relation how, vector x, vector y) {
  // clang-format off
  switch (type) {
    case BOOL:       return RELATE(how, i8s, (i8s)x == 0, (i8s)y == 0); /* -1 for false, 0 for true */
    case INT8:       return RELATE(how, i8s, x, y);
    case INT16:      return RELATE(how, i16s, x, y);
    case INT32:      return RELATE(how, i32s, x, y);
    case INT64:      return RELATE(how, i64s, x, y);
    case UINT8:      return RELATE(how, u8s, x, y);
    case UINT16:     return RELATE(how, u16s, x, y);
    case UINT32:     return RELATE(how, u32s, x, y);
    case UINT64:     return RELATE(how, u64s, x, y);
    case FLOAT16:    return relate_halves(how, (i16s)x, (i16s)y, 0x7c00);
    case BFLOAT16:   return relate_halves(how, (i16s)x, (i16s)y, 0x7f80);
    case FLOAT32:
    case COMPLEX64:  return RELATE(how, f32s, x, y);
    default:         return RELATE(how, f64s, x, y);
  }
  // clang-format on
}

/* One side of a comparison: elements in memory, or one that fills a vector. */
typedef struct {
  bool is_scalar;
  const char *data;
  vector repeated;
} side;

INLINE side side_of(const char *data, int size, bool is_scalar) {
  side made = {is_scalar, data, {0}};
  if (is_scalar) {
    char bytes[VECTOR_BYTES];
    for (int at = 0; at < VECTOR_BYTES; at += size) memcpy(bytes + at, data, size);
    made.repeated = load(bytes);
  }
  return made;
}

INLINE vector fetch(const side *from, int64_t offset) {
  return from->is_scalar ? from->repeated : load(from->data + offset);
}

/* The answers for the VECTOR_BYTES elements from `first` on. */
INLINE vector compare_step(element type, int size, relation how, const side *x, const side *y,
                           int64_t first, bool negate) {
  mask masks[16];
#pragma GCC unroll 16
  for (int i = 0; i < size; ++i) {
    int64_t offset = first * size + i * VECTOR_BYTES;
    masks[i] = relate(type, how, fetch(x, offset), fetch(y, offset));
  }
  return answers(type, masks, size, negate);
}

/* The last step overlaps the one before it. */
INLINE void compare_run(element type, int size, relation how, side x, side y, void *const *data,
                        int64_t count, bool negate) {
  const char *first = data[0];
  bool look_ahead = !x.is_scalar && !y.is_scalar;
  char *out = data[2];
  int64_t last = count - VECTOR_BYTES;
  /* Only an input of single bytes can be the output, so only then must that step be read first. */
  if (size == 1) {
    vector ending = compare_step(type, size, how, &x, &y, last, negate);
    for (int64_t i = 0; i < last; i += VECTOR_BYTES) {
      store(out + i, compare_step(type, size, how, &x, &y, i, negate));
    }
    store(out + last, ending);
    return;
  }
  for (int64_t i = 0;; i = last) {
    do {
      /* Against a buffered row the first input is the only stream, and keeps too few reads in
       * flight. Prefetching more than that, or a row that meets many scalars, only costs time. */
      for (int at = 0; look_ahead && at < size * VECTOR_BYTES; at += CACHE_LINE) {
        __builtin_prefetch(first + i * size + at + READ_AHEAD_BYTES, 0, 2);
      }
      store(out + i, compare_step(type, size, how, &x, &y, i, negate));
      i += VECTOR_BYTES;
    } while (i <= last);
    if (i == count) return;
  }
}

/* Pads a run that is shorter than one step. */
TARGET __attribute__((noinline)) static void compare_padded(opsdk_loop loop, int size,
                                                            void *context, void *const *data,
                                                            int64_t count, uint64_t scalars) {
  vector inputs[2][16], out;
  for (int k = 0; k < 2; ++k) {
    memset(inputs[k], 0, size * VECTOR_BYTES);
    memcpy(inputs[k], data[k], scalars >> k & 1 ? size : count * size);
  }
  loop(context, (void *[]){inputs[0], inputs[1], &out}, VECTOR_BYTES, scalars);
  memcpy(data[2], &out, count);
}

/* Both sides are scalars, as when both are broadcast views. */
TARGET __attribute__((noinline)) static void compare_once(opsdk_loop loop, int size, void *context,
                                                          void *const *data, int64_t count) {
  compare_padded(loop, size, context, data, 1, 0);
  memset(data[2], *(char *)data[2], count);
}

INLINE void compare(opsdk_loop self, element type, int size, relation how, void *context,
                    void *const *data, int64_t count, uint64_t scalars) {
  const comparison *asked = context;
  /* Equality is symmetric, so one loop serves for a scalar on either side. */
  int left = how == EQUAL ? scalars == 1 : asked->swap, right = !left;
  const char *x = data[left], *y = data[right];
  bool negate = how == EQUAL && asked->negate;
  if (scalars == 3) {
    compare_once(self, size, context, data, count);
  } else if (count < VECTOR_BYTES) {
    compare_padded(self, size, context, data, count, scalars);
  } else if (scalars == 0) {
    compare_run(type, size, how, side_of(x, size, false), side_of(y, size, false), data, count,
                negate);
  } else if (how == EQUAL || scalars >> right & 1) {
    compare_run(type, size, how, side_of(x, size, false), side_of(y, size, true), data, count,
                negate);
  } else {
    compare_run(type, size, how, side_of(x, size, true), side_of(y, size, false), data, count,
                negate);
  }
}

#define DEFINE_LOOP(type, size, how)                                               \
  TARGET static void type##_##how(void *context, void *const *data, int64_t count, \
                                  uint64_t scalars) {                              \
    compare(type##_##how, type, size, how, context, data, count, scalars);         \
  }
#define X(type, code, size) \
  DEFINE_LOOP(type, size, EQUAL) DEFINE_LOOP(type, size, LESS) DEFINE_LOOP(type, size, LESS_EQUAL)
FOR_EACH_ELEMENT(X)
#undef X

#define IF_ORDERED(code, loop) code == OPSDK_COMPLEX ? NULL : loop
#define X(type, code, size) \
  [type] = {type##_EQUAL, IF_ORDERED(code, type##_LESS), IF_ORDERED(code, type##_LESS_EQUAL)},
static const compare_loops compare_table = {FOR_EACH_ELEMENT(X)};
#undef X
