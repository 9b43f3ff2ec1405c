/* The process's one thread pool. It survives fork, and any thread may use it. */
#pragma once

#include <opsdk/kernel.h>

/* cffi reads from here. */
/* How many threads a loop may use, the caller's included. Workers start when first needed. */
void opsdk_set_thread_count(int32_t count);
int32_t opsdk_thread_count(void);

/* See opsdk_call.parallel_for. */
void opsdk_parallel_for(int64_t count, int64_t grain, opsdk_task task, void *context);
/* cffi reads to here. */
