// __nv_bfloat16 and __nv_bfloat162.
#pragma once
#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__

#include <cuda_fp16.h>

#define OPSDK_T __nv_bfloat16
#define OPSDK_T2 __nv_bfloat162
#define OPSDK_RAW __nv_bfloat16_raw
#define OPSDK_RAW2 __nv_bfloat162_raw
#define OPSDK_WORD bfloat16
#define OPSDK_FORMAT bfloat16
#include <opsdk/cuda/narrow_float.h>

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
