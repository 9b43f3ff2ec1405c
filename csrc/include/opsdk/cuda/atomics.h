// Atomics, for just the types that CUDA has them for: sources add overloads of their own.
#pragma once

#include "bits.h"

namespace opsdk::cuda {

// Replaces the word at `address` with `change` of it, and returns what it was.
template <class Word, class T, class Change>
OPSDK_INLINE T update(T *address, Change change) {
  Word *word = reinterpret_cast<Word *>(address);
  Word old = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(word, &old, bit_cast<Word>(T(change(bit_cast<T>(old)))),
                                      false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
  return bit_cast<T>(old);
}

template <class Word, class T>
OPSDK_INLINE T add_floating(T *address, T value) {
#ifdef OPSDK_PROBED
  opsdk_cuda_note_rounding();
#endif
  return update<Word>(address, [value](T old) { return old + value; });
}

// An atomic that changes nothing may be a thread's way of waiting for another.
template <class T>
OPSDK_INLINE T polled(T old, bool is_unchanged, Site site) {
  if (is_unchanged) opsdk_cuda_poll(site);
  return old;
}

template <class T>
OPSDK_INLINE T compare_and_swap(T *address, T expected, T value, Site site) {
  T old = expected;
  __atomic_compare_exchange_n(address, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return polled(old, old != expected || old == value, site);
}

}  // namespace opsdk::cuda

// Scopes make no difference here.
#define OPSDK_ATOMIC_AS(name, T, ...)                                     \
  OPSDK_INLINE T name(T *address, T value, opsdk::cuda::Site site = {}) { \
    using namespace opsdk::cuda;                                          \
    __VA_ARGS__;                                                          \
  }
#define OPSDK_ATOMIC(name, T, ...)              \
  OPSDK_ATOMIC_AS(name, T, __VA_ARGS__)         \
  OPSDK_ATOMIC_AS(name##_block, T, __VA_ARGS__) \
  OPSDK_ATOMIC_AS(name##_system, T, __VA_ARGS__)

#define OPSDK_FETCH(name, T, operation) \
  OPSDK_ATOMIC(name, T, return polled(operation(address, value, __ATOMIC_RELAXED), !value, site))
#define OPSDK_UPDATE(name, T, changed) \
  OPSDK_ATOMIC(name, T, return update<T>(address, [value](T old) { return changed; }))
#define OPSDK_EXTREMES(T)                               \
  OPSDK_UPDATE(atomicMin, T, value < old ? value : old) \
  OPSDK_UPDATE(atomicMax, T, old < value ? value : old)
#define OPSDK_SWAP(name, T)                                                           \
  OPSDK_INLINE T name(T *address, T expected, T value, opsdk::cuda::Site site = {}) { \
    return opsdk::cuda::compare_and_swap(address, expected, value, site);             \
  }
#define OPSDK_INTEGER_ATOMICS(T)                                                             \
  OPSDK_FETCH(atomicAdd, T, __atomic_fetch_add)                                              \
  OPSDK_FETCH(atomicAnd, T, __atomic_fetch_and)                                              \
  OPSDK_FETCH(atomicOr, T, __atomic_fetch_or)                                                \
  OPSDK_FETCH(atomicXor, T, __atomic_fetch_xor)                                              \
  OPSDK_ATOMIC(atomicExch, T, T old = __atomic_exchange_n(address, value, __ATOMIC_RELAXED); \
               return polled(old, old == value, site))                                       \
  OPSDK_EXTREMES(T)                                                                          \
  OPSDK_SWAP(atomicCAS, T)                                                                   \
  OPSDK_SWAP(atomicCAS_block, T)                                                             \
  OPSDK_SWAP(atomicCAS_system, T)

OPSDK_INTEGER_ATOMICS(int)
OPSDK_INTEGER_ATOMICS(unsigned)
OPSDK_INTEGER_ATOMICS(unsigned long long)
OPSDK_EXTREMES(long long)
OPSDK_SWAP(atomicCAS, unsigned short)
OPSDK_FETCH(atomicSub, int, __atomic_fetch_sub)
OPSDK_FETCH(atomicSub, unsigned, __atomic_fetch_sub)
OPSDK_UPDATE(atomicInc, unsigned, old >= value ? 0 : old + 1)
OPSDK_UPDATE(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
OPSDK_ATOMIC(atomicAdd, float, return add_floating<uint32_t>(address, value))
OPSDK_ATOMIC(atomicAdd, double, return add_floating<uint64_t>(address, value))
OPSDK_ATOMIC(atomicExch, float, return update<uint32_t>(address, [value](float) { return value; }))

#undef OPSDK_INTEGER_ATOMICS
#undef OPSDK_SWAP
#undef OPSDK_EXTREMES
#undef OPSDK_UPDATE
#undef OPSDK_FETCH
#undef OPSDK_ATOMIC
#undef OPSDK_ATOMIC_AS
