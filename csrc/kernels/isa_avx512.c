/* The loops for AVX-512. Those that only move bytes wait on memory, and run as they do on AVX2. */
#include "kernels/isa.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl")))
#define VECTOR_BYTES 64

#include "kernels/loops/add.h"
#include "kernels/loops/compare.h"

const compare_loops *const opsdk_avx512_compare = &compare_table;
const add_loops *const opsdk_avx512_add = &add_table;
#endif
