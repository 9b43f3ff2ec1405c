// CUDA's runtime and its device's built-in functions, for the simulated device.
#pragma once
#define __CUDA_RUNTIME_H__

// Sources count on nvcc's including these.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <new>

#include <opsdk/cuda/launch.h>
#include <opsdk/cuda/memory.h>
#include <opsdk/cuda/properties.h>

#ifdef __CUDACC__
#include <opsdk/cuda/atomics.h>
#include <opsdk/cuda/maths.h>
#include <opsdk/cuda/warp.h>
#endif
