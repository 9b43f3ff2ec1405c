/* The loops for AVX2 with F16C. */
#include "kernels/isa.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,f16c")))
#define VECTOR_BYTES 32

#include "kernels/loops/add.h"
#include "kernels/loops/compare.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/shuffle.h"

const isa opsdk_avx2 = {"avx2", &compare_table, &add_table, copy_ahead, SHUFFLE_LOOP};
#endif
