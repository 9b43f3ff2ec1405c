/* The memory that is the simulator's own: shared variables, and what cudaMalloc gives. */
#pragma once

#include <opsdk/cuda/simulator.h>

/* Tells the checker of all that a launch may touch. */
void memory_declare(const opsdk_cuda_launch *launch, const opsdk_probes *probes);
