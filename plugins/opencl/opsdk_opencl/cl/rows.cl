/* The frame of a row kernel. rows.py fills in the placeholders.
 *
 * A work item runs whole parts, one row at a time, and has scratch memory of its own. A row that is
 * converted or summed passes through that. Each part has its own totals for the summed outputs. */

#define OPSDK_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#ifndef FP_FAST_FMAF
#define FP_FAST_FMAF /* Fast or not, fused multiply-adds give the CPU's bits. */
#endif
#ifndef cl_khr_fp64
#define OPSDK_NO_DOUBLE
#endif

/* The rest of math.h, but for the Bessel functions, by the names that row code has for them. */
#define nearbyintf(x) rint(x)
#define nearbyint(x) rint(x)
#define lrint(x) ((long)rint(x))
#define lround(x) ((long)round(x))
#define lrintf lrint
#define llrint lrint
#define llrintf lrint
#define lroundf lround
#define llround lround
#define llroundf lround
#define ldexpf(x, n) ldexp(x, n)
#define scalbn ldexpf
#define scalbnf ldexpf
#define logbf(x) logb(x)
#define ilogbf(x) ilogb(x)
#define nextafterf(x, y) nextafter(x, y)

OPSDK_PLAIN(opsdk_truth, bool) /* A row of bools has only the bytes 0 and 1. */

$library

/* OpenCL C cannot choose between functions by _Generic. */
#undef OPSDK_SIGMOID
#ifdef cl_khr_fp64
#define OPSDK_SIGMOID(x) _Generic((x) + 0, float: opsdk_sigmoidf(x), default: opsdk_sigmoid(x))
#else
#define OPSDK_SIGMOID opsdk_sigmoidf
#endif

/* DO(k, its type, the type that it is computed in, whether a row needs converting) */
#define OPSDK_EACH_INPUT(DO) $inputs
#define OPSDK_EACH_OUTPUT(DO) $outputs

/* The table has these numbers, where each tensor's record is, the leading axes, and the records. */
enum { OPSDK_ROWS, OPSDK_PARTS, OPSDK_ROW_LENGTH, OPSDK_TOTALS, OPSDK_RANK, OPSDK_RECORDS };
/* A record has these, a stride for each leading axis, and the shape of a row. */
enum { OPSDK_FIRST, OPSDK_WIDTH, OPSDK_ROOM, OPSDK_OWN_TOTALS, OPSDK_FIRST_TOTAL, OPSDK_STRIDES };
#define OPSDK_OF(k, field) opsdk_table[opsdk_table[OPSDK_RECORDS + k] + field]

typedef struct {
  __global opsdk_report *report;
  __global char *scratch;
  long used, capacity;
} opsdk_worker;

#define OPSDK_TENSOR(k, type, name) __global type *const name = opsdk_data[k]
#define OPSDK_SIZE(k, axis) OPSDK_OF(k, OPSDK_STRIDES + opsdk_table[OPSDK_RANK] + axis)
/* Like the CPU's, a buffer holds an element even if there are none. */
#define OPSDK_BUFFER(number, type, name, count)                                          \
  __global type *const name = (__global type *)(opsdk_self->scratch + opsdk_self->used); \
  opsdk_self->used += (clamp((long)(count), 1L, 1L << 50) * sizeof(type) + 63) & -64;    \
  if (opsdk_self->used > opsdk_self->capacity) OPSDK_FAIL(OPSDK_NEEDS_SPACE, "", opsdk_self->used)

OPSDK_INLINE void opsdk_locate(__global const long *opsdk_table, long row, long *offsets) {
  for (int k = 0; k < $count; ++k) offsets[k] = 0;
  for (int axis = opsdk_table[OPSDK_RANK] - 1; axis >= 0; --axis) {
    long size = opsdk_table[OPSDK_RECORDS + $count + axis], outer = axis ? row / size : 0;
    for (int k = 0; k < $count; ++k)
      offsets[k] += (row - outer * size) * OPSDK_OF(k, OPSDK_STRIDES + axis);
    row = outer;
  }
}

#define OPSDK_PARAMETER(k, type, computed, converts) __global type *opsdk_##k,
#define OPSDK_SHARED                                                   \
  OPSDK_EACH_INPUT(OPSDK_PARAMETER) OPSDK_EACH_OUTPUT(OPSDK_PARAMETER) \
  __global const long *restrict opsdk_table, __global OPSDK_WIDEST *opsdk_totals
#define OPSDK_ROW(k) (opsdk_##k + OPSDK_OF(k, OPSDK_FIRST) + opsdk_offsets[k])
#define OPSDK_FOR(count) for (long opsdk_i = 0, opsdk_n = count; opsdk_i < opsdk_n; ++opsdk_i)

#define OPSDK_PLACE(k, type, computed, converts)                                \
  opsdk_data[k] = OPSDK_ROW(k);                                                 \
  if (converts || OPSDK_OF(k, OPSDK_OWN_TOTALS) || !OPSDK_OF(k, OPSDK_WIDTH)) { \
    OPSDK_BUFFER(k, computed, opsdk_staged, OPSDK_OF(k, OPSDK_ROOM));           \
    opsdk_data[k] = opsdk_staged;                                               \
  }

#define OPSDK_WIDEN(k, type, computed, converts)                                                \
  if (converts) OPSDK_FOR(OPSDK_OF(k, OPSDK_WIDTH)) {                                           \
      computed opsdk_element = OPSDK_LOAD(OPSDK_ROW(k), opsdk_i);                               \
      ((__global computed *)opsdk_data[k])[opsdk_i] =                                           \
          sizeof(type) == 1 ? opsdk_element != 0 : opsdk_element; /* Any byte but 0 is true. */ \
    }

#define OPSDK_DELIVER(k, type, computed, converts)                                               \
  if (converts || OPSDK_OF(k, OPSDK_OWN_TOTALS)) OPSDK_FOR(OPSDK_OF(k, OPSDK_WIDTH)) {           \
      computed opsdk_element = ((__global computed *)opsdk_data[k])[opsdk_i];                    \
      if (OPSDK_OF(k, OPSDK_OWN_TOTALS))                                                         \
        opsdk_own[OPSDK_OF(k, OPSDK_FIRST_TOTAL) + opsdk_offsets[k] + opsdk_i] += opsdk_element; \
      else                                                                                       \
        OPSDK_STORE(OPSDK_ROW(k), opsdk_i, opsdk_element);                                       \
    }

#define OPSDK_ADD_PARTS(k, type, computed, converts)                                            \
  for (long i = get_global_id(0); i < OPSDK_OF(k, OPSDK_OWN_TOTALS); i += get_global_size(0)) { \
    OPSDK_WIDEST total = 0;                                                                     \
    __global const OPSDK_WIDEST *first = opsdk_totals + OPSDK_OF(k, OPSDK_FIRST_TOTAL) + i;     \
    for (long part = 0; part < opsdk_table[OPSDK_PARTS]; ++part)                                \
      total += first[part * opsdk_table[OPSDK_TOTALS]];                                         \
    OPSDK_STORE(opsdk_##k, OPSDK_OF(k, OPSDK_FIRST) + i, total);                                \
  }

__kernel void opsdk_add_parts(OPSDK_SHARED) { OPSDK_EACH_OUTPUT(OPSDK_ADD_PARTS) }

#define OPSDK_FAIL(...)                                                                       \
  ({                                                                                          \
    _Static_assert(0, "on OpenCL, a function of the preamble cannot fail, so it can have no " \
                      "OPSDK_CHECK and index no array of its own");                           \
  })
$preamble
#undef OPSDK_FAIL
#define OPSDK_FAIL(...) OPSDK_REPORT(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0)

OPSDK_INLINE void opsdk_row(opsdk_worker *opsdk_self, __global const long *restrict opsdk_table,
                            __global void *const *opsdk_data, long opsdk_length, long opsdk_index,
                            bool opsdk_is_first $attrs) {
$statements
}

__kernel void opsdk_run(OPSDK_SHARED, __global opsdk_report *opsdk_failure,
                        __global char *opsdk_scratch, long opsdk_capacity $attrs) {
  opsdk_worker opsdk_me = {opsdk_failure, opsdk_scratch + get_global_id(0) * opsdk_capacity, 0,
                           opsdk_capacity}, *opsdk_self = &opsdk_me;
  const long opsdk_count = opsdk_table[OPSDK_ROWS], opsdk_parts = opsdk_table[OPSDK_PARTS];
  const long opsdk_length = opsdk_table[OPSDK_ROW_LENGTH];
  for (long opsdk_part = get_global_id(0); opsdk_part < opsdk_parts;
       opsdk_part += get_global_size(0)) {
    __global OPSDK_WIDEST *opsdk_own = opsdk_totals + opsdk_part * opsdk_table[OPSDK_TOTALS];
    OPSDK_FOR(opsdk_table[OPSDK_TOTALS]) opsdk_own[opsdk_i] = 0;
    const long opsdk_begin = opsdk_part * opsdk_count / opsdk_parts;
    const long opsdk_end = (opsdk_part + 1) * opsdk_count / opsdk_parts;
    for (long opsdk_at = opsdk_begin; opsdk_at < opsdk_end; ++opsdk_at) {
      long opsdk_offsets[$count];
      __global void *opsdk_data[$count];
      opsdk_locate(opsdk_table, opsdk_at, opsdk_offsets);
      opsdk_self->used = 0;
      OPSDK_EACH_INPUT(OPSDK_PLACE) OPSDK_EACH_OUTPUT(OPSDK_PLACE)
      OPSDK_EACH_INPUT(OPSDK_WIDEN)
      opsdk_row(opsdk_self, opsdk_table, opsdk_data, opsdk_length, opsdk_at * opsdk_length,
                opsdk_at == opsdk_begin $attr_names);
      if (opsdk_failure->status) return;
      OPSDK_EACH_OUTPUT(OPSDK_DELIVER)
    }
  }
}
