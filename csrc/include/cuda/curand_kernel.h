// cuRAND's generators for kernels. Every kind of state is Philox4x32-10, so the other kinds give
// numbers with the right distribution, but not those that a GPU gives.
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>

#include <cmath>

struct curandStatePhilox4_32_10 {
  uint32_t key[2];
  uint32_t counter[4];  // The upper half is the subsequence.
  uint32_t output[4];   // What the counter gives.
  uint32_t used;        // How much of the output has been drawn.
};
using curandStatePhilox4_32_10_t = curandStatePhilox4_32_10;

struct curandStateXORWOW : curandStatePhilox4_32_10 {};
struct curandStateMRG32k3a : curandStatePhilox4_32_10 {};
using curandStateXORWOW_t = curandStateXORWOW;
using curandStateMRG32k3a_t = curandStateMRG32k3a;
using curandState = curandStateXORWOW;
using curandState_t = curandStateXORWOW;

namespace opsdk::cuda {

using Philox = curandStatePhilox4_32_10;

inline void advance_counter(Philox &state, unsigned __int128 steps) {
  for (uint32_t &word : state.counter) {
    steps += word;
    word = uint32_t(steps);
    steps >>= 32;
  }
  uint32_t a = state.counter[0], b = state.counter[1], c = state.counter[2], d = state.counter[3];
  for (uint32_t round = 0; round < 10; ++round) {
    uint64_t first = uint64_t(0xD2511F53) * a, second = uint64_t(0xCD9E8D57) * c;
    a = uint32_t(second >> 32) ^ b ^ (state.key[0] + round * 0x9E3779B9);
    b = uint32_t(second);
    c = uint32_t(first >> 32) ^ d ^ (state.key[1] + round * 0xBB67AE85);
    d = uint32_t(first);
  }
  state.output[0] = a, state.output[1] = b, state.output[2] = c, state.output[3] = d;
}

}  // namespace opsdk::cuda

inline void skipahead(unsigned long long count, opsdk::cuda::Philox *state) {
  uint32_t used = state->used + count % 4;
  state->used = used % 4;
  opsdk::cuda::advance_counter(*state, count / 4 + used / 4);
}

inline void skipahead_sequence(unsigned long long count, opsdk::cuda::Philox *state) {
  opsdk::cuda::advance_counter(*state, static_cast<unsigned __int128>(count) << 64);
}

inline void curand_init(unsigned long long seed, unsigned long long subsequence,
                        unsigned long long offset, opsdk::cuda::Philox *state) {
  *state = {{uint32_t(seed), uint32_t(seed >> 32)}, {}, {}, 0};
  skipahead_sequence(subsequence, state);
  skipahead(offset, state);
}

inline unsigned curand(opsdk::cuda::Philox *state) {
  uint32_t word = state->output[state->used];
  state->used = (state->used + 1) % 4;
  if (!state->used) opsdk::cuda::advance_counter(*state, 1);
  return word;
}

// Both are above 0, and at most 1.
inline float curand_uniform(opsdk::cuda::Philox *state) {
  return curand(state) * 0x1p-32f + 0x1p-33f;
}
inline double curand_uniform_double(opsdk::cuda::Philox *state) {
  return curand(state) * 0x1p-32 + 0x1p-32;
}

inline double2 curand_normal2_double(opsdk::cuda::Philox *state) {
  double radius = std::sqrt(-2 * std::log(curand_uniform_double(state)));
  double angle = 2 * M_PI * curand_uniform_double(state);
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

inline float2 curand_normal2(opsdk::cuda::Philox *state) {
  double2 pair = curand_normal2_double(state);
  return {float(pair.x), float(pair.y)};
}

inline double curand_normal_double(opsdk::cuda::Philox *state) {
  return curand_normal2_double(state).x;
}
inline float curand_normal(opsdk::cuda::Philox *state) { return curand_normal2(state).x; }

inline float curand_log_normal(opsdk::cuda::Philox *state, float mean, float deviation) {
  return std::exp(mean + deviation * curand_normal(state));
}

// Braces evaluate in order.
inline uint4 curand4(opsdk::cuda::Philox *state) {
  return {curand(state), curand(state), curand(state), curand(state)};
}

inline float4 curand_uniform4(opsdk::cuda::Philox *state) {
  return {curand_uniform(state), curand_uniform(state), curand_uniform(state),
          curand_uniform(state)};
}

inline float4 curand_normal4(opsdk::cuda::Philox *state) {
  float2 first = curand_normal2(state), second = curand_normal2(state);
  return {first.x, first.y, second.x, second.y};
}
