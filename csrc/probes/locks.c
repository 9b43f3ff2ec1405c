#include "locks.h"

#include "order.h"
#include "races.h"

enum { UPDATES = OPSDK_READS | OPSDK_WRITES, MOST_HELD = 16 };

static bool acquires(int model) { return model != __ATOMIC_RELAXED && model != __ATOMIC_RELEASE; }
static bool releases(int model) { return model >= __ATOMIC_RELEASE; }

/* A device's atomics have no model. There a fence publishes, and any atomic may see that. */
static void synchronise(const volatile void *address, size_t size, int how, int model,
                        uintptr_t site) {
  static const volatile void *loaded;
  static stamp loaded_at;
  if (!is_watched()) return;
  model &= 0xFF; /* gcc has flags of its own above it. */
  /* A swap that follows an atomic load checks that, and excuses no plain read before it. */
  if (address == loaded && order.now == loaded_at) how &= ~OPSDK_COMPARES;
  loaded = how == OPSDK_READS ? address : NULL, loaded_at = order.now;
  if (how & OPSDK_READS && (acquires(model) || order.is_device)) acquire();
  check_access((uintptr_t)address, size, how | OPSDK_ATOMICALLY, site);
  if (how & OPSDK_WRITES && releases(model)) publish();
}

/* A swap that acquires may be taking a spin lock, and a store that releases may give it back. */
static void count_spin_locks(int model, int change) {
  if (is_watched() && (model & 0xFF) != __ATOMIC_RELAXED && order.locks + change >= 0)
    order.locks += change;
}

#define UPDATE_HOOK(bits, name)                                                       \
  HOOK uint##bits##_t __tsan_atomic##bits##_##name(volatile uint##bits##_t *at,       \
                                                   uint##bits##_t value, int model) { \
    synchronise(at, sizeof *at, UPDATES, model, CALLER);                              \
    return __atomic_##name(at, value, __ATOMIC_SEQ_CST);                              \
  }

#define SWAP_HOOK(bits, name, result_type, expected_type, expected_address, result)         \
  HOOK result_type __tsan_atomic##bits##_compare_exchange_##name(                           \
      volatile uint##bits##_t *at, expected_type expected, uint##bits##_t value, int model, \
      int failure_model) {                                                                  \
    synchronise(at, sizeof *at, UPDATES | OPSDK_COMPARES, model, CALLER);                   \
    bool is_done = __atomic_compare_exchange_n(at, expected_address, value, false,          \
                                               __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);         \
    if (is_done && value <= 1) count_spin_locks(model, value ? 1 : -1);                     \
    return result;                                                                          \
  }

#define ATOMIC_HOOKS(bits)                                                                       \
  HOOK uint##bits##_t __tsan_atomic##bits##_load(const volatile uint##bits##_t *at, int model) { \
    synchronise(at, sizeof *at, OPSDK_READS, model, CALLER);                                     \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                \
  }                                                                                              \
  HOOK void __tsan_atomic##bits##_store(volatile uint##bits##_t *at, uint##bits##_t value,       \
                                        int model) {                                             \
    synchronise(at, sizeof *at, OPSDK_WRITES, model, CALLER);                                    \
    count_spin_locks(model, -1);                                                                 \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                               \
  }                                                                                              \
  HOOK uint##bits##_t __tsan_atomic##bits##_exchange(volatile uint##bits##_t *at,                \
                                                     uint##bits##_t value, int model) {          \
    synchronise(at, sizeof *at, UPDATES, model, CALLER);                                         \
    count_spin_locks(model, value ? 1 : -1);                                                     \
    return __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST);                                     \
  }                                                                                              \
  UPDATE_HOOK(bits, fetch_add)                                                                   \
  UPDATE_HOOK(bits, fetch_sub)                                                                   \
  UPDATE_HOOK(bits, fetch_and)                                                                   \
  UPDATE_HOOK(bits, fetch_or)                                                                    \
  UPDATE_HOOK(bits, fetch_xor)                                                                   \
  UPDATE_HOOK(bits, fetch_nand)                                                                  \
  SWAP_HOOK(bits, strong, int, uint##bits##_t *, expected, is_done)                              \
  SWAP_HOOK(bits, weak, int, uint##bits##_t *, expected, is_done)                                \
  SWAP_HOOK(bits, val, uint##bits##_t, uint##bits##_t, &expected, expected)

ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

HOOK void __tsan_atomic_thread_fence(int model) {
  if (is_watched() && acquires(model & 0xFF)) acquire();
  if (is_watched() && releases(model & 0xFF)) publish();
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

HOOK void __tsan_atomic_signal_fence(int model) {}

typedef int (*unlocker)(void *lock);

static struct {
  void *lock;
  unlocker unlock;
} held[MOST_HELD];
static int held_count;

static void take_lock(void *lock, unlocker unlock) {
  if (!is_watched()) return;
  acquire(), ++order.locks;
  if (held_count < MOST_HELD) held[held_count].lock = lock, held[held_count++].unlock = unlock;
}

static void give_lock_back(void *lock) {
  if (!is_watched()) return;
  publish(), order.locks -= order.locks > 0;
  for (int at = held_count - 1; at >= 0; --at)
    if (held[at].lock == lock) return (void)(held[at] = held[--held_count]);
}

void end_locks(bool has_returned) {
  for (int at = 0; at < held_count && !has_returned; ++at) held[at].unlock(held[at].lock);
  held_count = 0;
}

/* The linker sends the kernel's calls of these functions here. Each returns 0 if it succeeds. */
#define LOCK_HOOK(type, name)                               \
  HOOK int __wrap_##type##_##name(void *lock) {             \
    int failure = type##_##name(lock);                      \
    if (!failure) take_lock(lock, (unlocker)type##_unlock); \
    return failure;                                         \
  }
#define UNLOCK_HOOK(type)                       \
  HOOK int __wrap_##type##_unlock(void *lock) { \
    give_lock_back(lock);                       \
    return type##_unlock(lock);                 \
  }

LOCK_HOOK(pthread_mutex, lock)
LOCK_HOOK(pthread_mutex, trylock)
LOCK_HOOK(pthread_spin, lock)
LOCK_HOOK(pthread_rwlock, rdlock)
LOCK_HOOK(pthread_rwlock, wrlock)
UNLOCK_HOOK(pthread_mutex)
UNLOCK_HOOK(pthread_spin)
UNLOCK_HOOK(pthread_rwlock)

static int start_afresh(void *once) { return *(pthread_once_t *)once = PTHREAD_ONCE_INIT, 0; }

HOOK int __wrap_pthread_once(pthread_once_t *once, void (*function)(void)) {
  take_lock(once, start_afresh);
  int failure = pthread_once(once, function);
  give_lock_back(once);
  if (is_watched()) acquire();
  return failure;
}

/* C++ sets a function's static variable between these two. Only the first byte has a fixed meaning.
 */
static pthread_mutex_t initialising = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

HOOK int __wrap___cxa_guard_acquire(char *is_set) {
  pthread_mutex_lock(&initialising);
  if (*is_set) return pthread_mutex_unlock(&initialising), 0;
  take_lock(&initialising, (unlocker)pthread_mutex_unlock);
  return 1;
}

HOOK void __wrap___cxa_guard_abort(char *is_set) {
  give_lock_back(&initialising);
  pthread_mutex_unlock(&initialising);
}

HOOK void __wrap___cxa_guard_release(char *is_set) {
  __atomic_store_n(is_set, 1, __ATOMIC_RELEASE);
  __wrap___cxa_guard_abort(is_set);
}
