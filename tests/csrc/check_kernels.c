/* The standard kernels against loops that take one element at a time. */
#include <math.h>

#include "driver.h"
#include "kernels/kernels.h"

static int64_t random_limit(void) { return one_in(8) ? 100000 : 3000; }

static bool is_integer(opsdk_dtype dtype) {
  return dtype.code == OPSDK_INT || dtype.code == OPSDK_UINT || dtype.code == OPSDK_BOOL;
}

static int part_count(opsdk_dtype dtype) { return dtype.code == OPSDK_COMPLEX ? 2 : 1; }

/* Wide enough for any dtype. */
typedef struct {
  __int128 integer;
  double parts[2];
} number;

static number read_number(opsdk_dtype dtype, const char *from) {
  number value = {0};
  if (is_integer(dtype)) {
    memcpy(&value.integer, from, size_of(dtype));
    __int128 range = (__int128)1 << dtype.bits;
    if (dtype.code == OPSDK_INT && value.integer >= range / 2) value.integer -= range;
    if (dtype.code == OPSDK_BOOL) value.integer = value.integer != 0;
    return value;
  }
  for (int i = 0, bits = dtype.bits / part_count(dtype); i < part_count(dtype); ++i) {
    value.parts[i] = bits == 16   ? half_value(dtype, *(const uint16_t *)from)
                     : bits == 32 ? ((const float *)from)[i]
                                  : ((const double *)from)[i];
  }
  return value;
}

static number add(opsdk_dtype dtype, number a, number b) {
  a.integer += b.integer;
  for (int i = 0; i < 2; ++i) {
    a.parts[i] = dtype.bits / part_count(dtype) == 64 ? a.parts[i] + b.parts[i]
                                                      : (float)a.parts[i] + (float)b.parts[i];
  }
  return a;
}

static void require_total(opsdk_dtype dtype, const char *stored, number total) {
  if (is_integer(dtype)) {
    REQUIRE(memcmp(stored, &total.integer, size_of(dtype)) == 0);
    return;
  }
  if (dtype.bits == 16) total.parts[0] = half_value(dtype, nearest_half(dtype, total.parts[0]));
  number found = read_number(dtype, stored);
  for (int i = 0; i < 2; ++i) {
    REQUIRE(isnan(total.parts[i]) ? isnan(found.parts[i])
                                  : memcmp(&found.parts[i], &total.parts[i], sizeof(double)) == 0);
  }
}

static int32_t run(opsdk_kernel kernel, opsdk_tensor *inputs, int64_t count, opsdk_tensor *out) {
  opsdk_slot input = {inputs, count}, output = {out, 1};
  opsdk_call call = new_call(&input, 1, &output, 1);
  return kernel(&call);
}

static const struct {
  opsdk_kernel kernel;
  bool if_less, if_equal, if_greater, otherwise;
} comparisons[] = {
    {opsdk_equal, 0, 1, 0, 0},        {opsdk_not_equal, 1, 0, 1, 1},
    {opsdk_less_than, 1, 0, 0, 0},    {opsdk_less_equal, 1, 1, 0, 0},
    {opsdk_greater_than, 0, 0, 1, 0}, {opsdk_greater_equal, 0, 1, 1, 0},
};

static bool answer(int which, number a, number b) {
  if (a.integer < b.integer || a.parts[0] < b.parts[0]) return comparisons[which].if_less;
  if (a.integer > b.integer || a.parts[0] > b.parts[0]) return comparisons[which].if_greater;
  bool equal = a.parts[0] == b.parts[0] && a.parts[1] == b.parts[1];
  return equal ? comparisons[which].if_equal : comparisons[which].otherwise;
}

void check_compare(void) {
  opsdk_dtype dtype = random_dtype();
  shape whole = random_shape(random_limit());
  shape x_shape = random_part(&whole), y_shape = random_part(&whole);
  opsdk_tensor out = new_tensor((opsdk_dtype){OPSDK_BOOL, 8, 1}, &whole, ANY_OUTPUT);
  opsdk_tensor x = new_tensor(dtype, &x_shape, ANY_INPUT);
  opsdk_tensor y = new_tensor(dtype, &y_shape, ANY_INPUT);
  if (dtype.code == OPSDK_BOOL && one_in(2)) *(one_in(2) ? &x : &y) = out;
  opsdk_slot inputs[] = {{&x, 1}, {&y, 1}}, output = {&out, 1};

  for (int which = 0; which < COUNT(comparisons); ++which) {
    if (opsdk_numel(&out) > 1000 && !one_in(3)) continue;
    opsdk_tensor old_x = snapshot(&x), old_y = snapshot(&y);
    opsdk_call call = new_call(inputs, 2, &output, 1);
    bool defined = dtype.code != OPSDK_COMPLEX || which < 2;
    REQUIRE(comparisons[which].kernel(&call) == (defined ? OPSDK_OK : OPSDK_UNIMPLEMENTED));
    for (int64_t i = 0; defined && i < opsdk_numel(&out); ++i) {
      number a = read_number(dtype, element_at(&old_x, &out, i));
      number b = read_number(dtype, element_at(&old_y, &out, i));
      REQUIRE(*element_at(&out, &out, i) == answer(which, a, b));
    }
  }
  require_untouched_gaps(&out);
}

void check_sum(void) {
  enum { MOST = 3000, DISTINCT = 12 };
  static opsdk_tensor inputs[MOST], old[MOST];
  opsdk_dtype dtype = random_dtype();
  int64_t count = 1 + random_below(one_in(30) ? MOST : one_in(2) ? 20 : 4);
  shape shape = random_shape(100 + 2 * random_limit() / count);
  for (int64_t k = 0; k < count; ++k) {
    if (k >= DISTINCT || (k > 0 && one_in(6))) {
      int64_t earlier = random_below(k);
      inputs[k] = inputs[earlier], old[k] = old[earlier];
    } else {
      inputs[k] = new_tensor(dtype, &shape, CONTIGUOUS), old[k] = snapshot(&inputs[k]);
    }
  }
  opsdk_tensor out =
      one_in(3) ? inputs[random_below(count)] : new_tensor(dtype, &shape, CONTIGUOUS);

  bool defined = dtype.code != OPSDK_BOOL;
  REQUIRE(run(opsdk_sum, inputs, count, &out) == (defined ? OPSDK_OK : OPSDK_UNIMPLEMENTED));
  for (int64_t at = 0; defined && at < opsdk_numel(&out) * size_of(dtype); at += size_of(dtype)) {
    number total = read_number(dtype, (char *)old[0].data + at);
    for (int64_t k = 1; k < count; ++k) {
      total = add(dtype, total, read_number(dtype, (char *)old[k].data + at));
    }
    require_total(dtype, (char *)out.data + at, total);
  }
  require_untouched_gaps(&out);
}

/* Every float16 alone, and then with half of its last place, which makes a tie, and a nudge. */
void check_half_sum(void) {
  opsdk_dtype dtype = {OPSDK_FLOAT, 16, 1};
  shape every = {.ndim = 1, .dims = {1 << 16}};
  opsdk_tensor inputs[3], out = new_tensor(dtype, &every, CONTIGUOUS);
  for (int k = 0; k < 3; ++k) inputs[k] = new_tensor(dtype, &every, CONTIGUOUS);
  uint16_t *values = inputs[0].data, *ties = inputs[1].data, *nudges = inputs[2].data;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    values[bits] = (uint16_t)bits;
    ties[bits] = nearest_half(dtype, ldexp(one_in(2) ? 1 : -1, (bits >> 10 & 31) - 26));
    nudges[bits] = (uint16_t)(random_below(2) << 15 | random_below(1 << random_below(14)));
  }
  for (int count = 1; count <= 3; ++count) {
    REQUIRE(run(opsdk_sum, inputs, count, &out) == OPSDK_OK);
    for (int at = 0; at < 2 << 16; at += 2) {
      number total = read_number(dtype, (char *)values + at);
      for (int k = 1; k < count; ++k) {
        total = add(dtype, total, read_number(dtype, (char *)inputs[k].data + at));
      }
      require_total(dtype, (char *)out.data + at, total);
    }
  }
}

/* Each length of the source divides the tiled one, so element_at wraps around as tile does. */
static void random_tiling(shape *source, shape *tiled) {
  int64_t limit = random_limit();
  *tiled = random_shape(limit);
  source->ndim = one_in(4) ? (int32_t)random_below(tiled->ndim + 1) : tiled->ndim;
  for (int32_t axis = 0; axis < tiled->ndim; ++axis)
    limit /= tiled->dims[axis] + !tiled->dims[axis];
  limit *= 4;
  for (int32_t axis = source->ndim; axis-- > 0;) {
    int64_t *length = &tiled->dims[tiled->ndim - source->ndim + axis];
    int64_t factor = 1 + random_below(one_in(3) || limit < 9 ? limit : 9);
    source->dims[axis] = one_in(3) ? factor : *length;
    *length *= factor;
    limit /= factor;
  }
}

void check_tile(void) {
  shape source, tiled;
  random_tiling(&source, &tiled);
  opsdk_dtype dtype = random_dtype();
  opsdk_tensor x = new_tensor(dtype, &source, CONTIGUOUS);
  opsdk_tensor out = new_tensor(dtype, &tiled, CONTIGUOUS);
  REQUIRE(run(opsdk_tile, &x, 1, &out) == OPSDK_OK);
  for (int64_t i = 0, size = size_of(dtype); i < opsdk_numel(&out); ++i) {
    REQUIRE(memcmp((char *)out.data + i * size, element_at(&x, &out, i), size) == 0);
  }
  require_untouched_gaps(&out);
}

void check_tile_grad(void) {
  shape source, tiled;
  random_tiling(&source, &tiled);
  opsdk_dtype dtype = random_dtype();
  opsdk_tensor grad = new_tensor(dtype, &tiled, CONTIGUOUS);
  opsdk_tensor out = new_tensor(dtype, &source, CONTIGUOUS);
  bool defined = dtype.code != OPSDK_BOOL;
  REQUIRE(run(opsdk_tile_grad, &grad, 1, &out) == (defined ? OPSDK_OK : OPSDK_UNIMPLEMENTED));
  if (!defined) return;

  /* Row-major order meets the repeats of any one element in their own row-major order. */
  int64_t size = size_of(dtype), count = opsdk_numel(&out);
  struct {
    number sum;
    bool started;
  } *totals = calloc(count + 1, sizeof *totals);
  for (int64_t i = 0; i < opsdk_numel(&grad); ++i) {
    int64_t k = (element_at(&out, &grad, i) - (char *)out.data) / size;
    number next = read_number(dtype, (char *)grad.data + i * size);
    totals[k].sum = totals[k].started ? add(dtype, totals[k].sum, next) : next;
    totals[k].started = true;
  }
  for (int64_t k = 0; k < count; ++k) {
    require_total(dtype, (char *)out.data + k * size, totals[k].sum);
  }
  free(totals);
  require_untouched_gaps(&out);
}

void check_size(void) {
  int64_t dims[] = {65536, 65537, random_below(3)}, strides[3] = {0};
  opsdk_tensor x = {.ndim = (int32_t)random_below(4), .shape = dims, .strides = strides};
  opsdk_tensor out = new_tensor((opsdk_dtype){OPSDK_INT, 64, 1}, &(shape){0}, CONTIGUOUS);
  int64_t expected[] = {1, 65536, 4295032832, 4295032832 * dims[2]};
  REQUIRE(run(opsdk_size, &x, 1, &out) == OPSDK_OK);
  REQUIRE(*(int64_t *)out.data == expected[x.ndim]);
}
