/* The loops for AVX-512. Only addition has a wider form: the rest wait on memory, or move
 * bytes in ways that are particular to a width, and run as they do on AVX2. */
#include "kernels/isa.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl")))
#define VECTOR_BYTES 64

#include "kernels/loops/add.h"

const add_loops *const opsdk_avx512_add = &add_table;
#endif
