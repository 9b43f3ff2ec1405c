/* The thread sanitizer's hooks for plain accesses. They deal with the usual ones themselves: to one
 * whole cell, in the region that the site met last, with nothing there that could race. */
#include "races.h"

/* Whether a barrier or the thread's own program has put an access behind it. */
INLINE bool is_settled(stamp access, stamp horizon) {
  return access < horizon || is_plainly_before(access);
}

INLINE bool try_reading(const region *where, size_t cell, stamp access) {
  const stamp horizon = horizon_of(where), write = where->planes[WRITE][cell];
  if (!is_settled(write, horizon)) return false;
  if (where->flags & OPSDK_REGION_UNSET && write < order.block_start) return false;
  stamp *first = &where->planes[READ][cell], *second = &where->planes[SECOND_READ][cell];
  if (is_settled(*first, horizon)) return *first = access, true;
  if (order.is_intricate || is_atomic(*first)) return false;
  if (*first < order.block_start) return true;
  if (is_atomic(*second)) return false;
  if (is_one_warp(*first, *second) || is_settled(*second, horizon)) *second = access;
  return true;
}

INLINE bool try_writing(const region *where, size_t cell, stamp access) {
  const stamp horizon = horizon_of(where), read = where->planes[READ][cell];
  if (has_doubts || where->flags & REGION_LASTING ||
      !is_settled(where->planes[WRITE][cell], horizon))
    return false;
  if (read >= horizon &&
      !(is_plainly_before(read) && is_settled(where->planes[SECOND_READ][cell], horizon)))
    return false;
  return where->planes[WRITE][cell] = access, true;
}

INLINE void check_plain_access(uintptr_t address, size_t size, int how, uintptr_t caller) {
  if (holds(private_stack, address) || !is_watched()) return;
  const uint32_t index = usual_index(caller);
  const region *where = sites[index].last_region;
  if (sites[index].address == caller && order.is_parallel) {
    const size_t offset = address - where->memory.start;
    if (offset < where->simple_bytes && size == (size_t)1 << where->shift && offset % size == 0) {
      const stamp access = order.now | index << 1;
      if ((how == OPSDK_READS ? try_reading : try_writing)(where, offset / size, access)) return;
    } else if (where->flags & OPSDK_REGION_IGNORED && holds(where->memory, address) &&
               holds(where->memory, address + size - 1)) {
      return;
    }
  }
  check_access(address, size, how, caller);
}

#define ACCESS_HOOKS(prefix, size)                             \
  HOOK void prefix##read##size(uintptr_t address) {            \
    check_plain_access(address, size, OPSDK_READS, CALLER);    \
  }                                                            \
  HOOK void prefix##write##size(uintptr_t address) {           \
    check_plain_access(address, size, OPSDK_WRITES, CALLER);   \
  }                                                            \
  HOOK void prefix##unaligned_read##size(uintptr_t address) {  \
    check_access(address, size, OPSDK_READS, CALLER);          \
  }                                                            \
  HOOK void prefix##unaligned_write##size(uintptr_t address) { \
    check_access(address, size, OPSDK_WRITES, CALLER);         \
  }

ACCESS_HOOKS(__tsan_, 1)
ACCESS_HOOKS(__tsan_, 2)
ACCESS_HOOKS(__tsan_, 4)
ACCESS_HOOKS(__tsan_, 8)
ACCESS_HOOKS(__tsan_, 16)

HOOK void __tsan_read_range(uintptr_t address, size_t size) {
  check_access(address, size, OPSDK_READS, CALLER);
}

HOOK void __tsan_write_range(uintptr_t address, size_t size) {
  check_access(address, size, OPSDK_WRITES, CALLER);
}

HOOK void __tsan_init(void) {}
HOOK void __tsan_func_entry(void *caller) {}
HOOK void __tsan_func_exit(void) {}
HOOK void __tsan_vptr_read(void **object) {}
HOOK void __tsan_vptr_update(void **object, void *table) {}
