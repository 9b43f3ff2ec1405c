/* The loops for any machine: SSE2 on x86-64, NEON on aarch64, and plain C elsewhere. */
#define TARGET
#define VECTOR_BYTES 16

#include "kernels/loops/add.h"
#include "kernels/loops/compare.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/shuffle.h"

const isa opsdk_baseline = {"baseline", &compare_table, &add_table, copy_ahead, SHUFFLE_LOOP};
