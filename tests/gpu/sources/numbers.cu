// Narrow floats and the device's maths. Each case maps doubles to doubles.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "cases.h"

#define EACH(name, value)                      \
  KERNEL(name, double, (n + 255) / 256, 256) { \
    THREAD_INDICES;                            \
    if (i >= n) return;                        \
    const double a = x[i], b = x[n - 1 - i];   \
    out[i] = float(value);                     \
  }

struct Boxed {
  float value;
  __device__ operator float() const { return value; }
};

EACH(assigned_to_half, half(Boxed{0}) = Boxed{float(a)})
EACH(to_half, __double2half(a))
EACH(to_half_down, __float2half_rd(a))
EACH(to_half_inward, __float2half_rz(a))
EACH(to_bfloat16, __float2bfloat16(a))
EACH(to_e4m3, __nv_fp8_e4m3(float(a)))
EACH(to_e5m2, __nv_fp8_e5m2(float(a)))
EACH(half_arithmetic, (half(a) + half(b)) * __float2half(3) - __hdiv(half(a), half(7)))
EACH(pair_arithmetic, __high2float(__hmul2(__floats2bfloat162_rn(0, a), __float2bfloat162_rn(b))))
EACH(half_order, (half(a) < half(b)) + 2 * __hgeu(half(a), half(b)))
EACH(to_int, __float2int_rz(a) >> 1)
EACH(to_unsigned, __float2uint_rn(a))
EACH(greatest, max(float(a), float(b)))
EACH(inverse_root, rsqrt(a))
EACH(error_function_and_back, erfinv(erf(sin(a) * 3)))
EACH(sine_of_half_turns, sinpi(a))

KERNEL(adds_halves_atomically, double, 1, 64) {
  __shared__ __half2 pair;
  if (threadIdx.x == 0) pair = __float2half2_rn(0);
  __syncthreads();
  atomicAdd(&pair, make_half2(1, 2));
  __syncthreads();
  atomicAdd(&pair.y, half(1));
  __syncthreads();
  out[threadIdx.x] = threadIdx.x % 2 ? __half22float2(pair).y : __low2float(pair);
}
