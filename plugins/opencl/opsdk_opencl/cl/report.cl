/* How a row tells the host that it failed. rows.py reads the report, and formats its message. */

enum { OPSDK_INVALID_ARGUMENT = 1, OPSDK_OUT_OF_RANGE = 3, OPSDK_NEEDS_SPACE = 4 };

typedef struct {
  long whole;
  ulong real; /* the bits of a double */
} opsdk_value;

typedef struct {
  volatile int status;
  opsdk_value values[8];
  char format[256];
} opsdk_report;

#ifdef cl_khr_fp64
OPSDK_OVERLOAD opsdk_value opsdk_value_of(double x) { return (opsdk_value){0, as_ulong(x)}; }
#else
/* It widens a float's fields by hand, and takes a subnormal for 0. */
OPSDK_OVERLOAD opsdk_value opsdk_value_of(float x) {
  ulong sign = as_uint(x) >> 31, rest = (ulong)as_uint(fabs(x)) << 29;
  rest = isnormal(x) ? rest + (896UL << 52) : isfinite(x) ? 0 : rest | 0x7ffUL << 52;
  return (opsdk_value){0, sign << 63 | rest};
}
#endif
#define OPSDK_WHOLE_VALUE(type) \
  OPSDK_OVERLOAD opsdk_value opsdk_value_of(type x) { return (opsdk_value){(long)x, 0}; }
OPSDK_WHOLE_VALUE(int) OPSDK_WHOLE_VALUE(uint) OPSDK_WHOLE_VALUE(long) OPSDK_WHOLE_VALUE(ulong)
OPSDK_WHOLE_VALUE(__constant void *) OPSDK_WHOLE_VALUE(__global const void *)

/* The first work item to fail writes the report. */
static void opsdk_write(__global opsdk_report *report, int status, __constant char *format,
                        const opsdk_value *values) {
  if (atomic_cmpxchg(&report->status, 0, status)) return;
  for (int k = 0; k < 8; ++k) report->values[k] = values[k];
  for (int k = 0; k < 256 && format[k]; ++k) report->format[k] = format[k];
}

#define OPSDK_REPORT(status, format, a, b, c, d, e, f, g, h, ...)                                \
  do {                                                                                           \
    const opsdk_value opsdk_values[] = {opsdk_value_of(a), opsdk_value_of(b), opsdk_value_of(c), \
                                        opsdk_value_of(d), opsdk_value_of(e), opsdk_value_of(f), \
                                        opsdk_value_of(g), opsdk_value_of(h)};                   \
    opsdk_write(opsdk_self->report, status, format, opsdk_values);                               \
    return;                                                                                      \
  } while (0)

#undef OPSDK_CHECK
#define OPSDK_CHECK(condition, ...)                                                   \
  do {                                                                                \
    if (condition) break;                                                             \
    if (sizeof(#__VA_ARGS__) > 1) OPSDK_FAIL(OPSDK_INVALID_ARGUMENT, "" __VA_ARGS__); \
    OPSDK_FAIL(OPSDK_INVALID_ARGUMENT, "the check " #condition " failed");            \
  } while (0)
