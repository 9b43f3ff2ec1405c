/* Broadcasting and strides for every element-wise kernel, the comparisons included. */
#pragma once

#include <opsdk/kernel.h>

/* cffi reads from here. */
/* See opsdk_call.for_each. */
int32_t opsdk_for_each(opsdk_call *call, opsdk_loop loop, void *context, uint64_t scalars,
                       int64_t grain);
/* cffi reads to here. */
