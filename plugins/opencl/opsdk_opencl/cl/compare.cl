/* A comparison is the set of outcomes for which it is true, so one program serves all six. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

#define ORDERED(type)                                                  \
  OPSDK_OVERLOAD int outcome(type x, type y) {                         \
    int order = (x < y) * LESS | (x == y) * EQUAL | (x > y) * GREATER; \
    return order | !order * UNORDERED;                                 \
  }
#define COMPLEX(type) \
  OPSDK_OVERLOAD int outcome(type x, type y) { return all(x == y) ? EQUAL : UNORDERED; }

ORDERED(int)
ORDERED(uint)
ORDERED(long)
ORDERED(ulong)
ORDERED(float)
COMPLEX(float2)
#ifdef cl_khr_fp64
ORDERED(double)
COMPLEX(double2)
#endif

#ifdef OPSDK_DATA_IS_bool
typedef bool operand; /* Any byte but 0 is true. */
#else
typedef acc_t operand;
#endif

#define COMPARE(name, kind)                                                           \
  kernel void name(global const data_t *x, global const data_t *y, global uchar *out, \
                   opsdk_table walks, int outcomes) {                                 \
    operand left = OPSDK_LOAD(x, opsdk_position(walks, 0, kind));                     \
    operand right = OPSDK_LOAD(y, opsdk_position(walks, 1, kind));                    \
    out[opsdk_place(walks, 2)] = (outcome(left, right) & outcomes) != 0;              \
  }

OPSDK_EACH_KIND(COMPARE)
