/* One run of an instrumented build of a kernel, and what it found.
 *
 * The compiler's sanitizers put calls into such a build, and this library answers them in place of
 * the sanitizers' own runtimes, which cannot join a process that has started. There is one session
 * at a time. It watches the thread that began it, and Python puts its findings into words. */
#pragma once

#include <opsdk/kernel.h>
#include <opsdk/probes.h>
#include <pthread.h>
#include <stdbool.h>

/* cffi reads from here. */
typedef enum {
  OPSDK_RACE,
  OPSDK_SAME_VALUE,    /* a race in which a write changed nothing */
  OPSDK_SWAP_GUESS,    /* a race with the read that starts a compare-and-swap loop */
  OPSDK_LASTING_WRITE, /* a write, under no lock, to memory that all calls share */
  OPSDK_UNSET_READ,    /* of a region that nothing has written */
  OPSDK_PATTERN_READ,  /* of the bytes that new stack and heap memory starts with */
  OPSDK_POISON_READ,   /* the same, in a region */
  OPSDK_OVERRUN,
  OPSDK_BAD_SUBSCRIPT, /* `text` is the array's type, and `address` the subscript */
  OPSDK_OUT_OF_SCOPE,
  OPSDK_AFTER_FREE,
  OPSDK_SECOND_FREE,
  OPSDK_FOREIGN_FREE,
  OPSDK_LEAK,
  OPSDK_SIZED_AT_RUN, /* an array on the stack; `bytes` is its greatest size */
  OPSDK_STRAY,        /* a device's access to no region; `text` names the nearest, if any is near */
  OPSDK_DEVICE_ONLY,  /* the host's access to a device's memory */
  OPSDK_HOST_ONLY,    /* the reverse: to a block from malloc, or else to the host's stack */
  OPSDK_MISALIGNED,   /* `size` is the alignment that was needed */
  OPSDK_UNFITTING_CAST, /* of a float to an integer, on a device */
  OPSDK_DEVICE_FAULT,
  OPSDK_DEVICE_NOTE
} opsdk_event;

/* One side of a finding. An iteration of a parallel loop counts as a block with one thread. */
typedef struct {
  uintptr_t site; /* a return address */
  int32_t how;
  int32_t thread;
  int64_t block;
} opsdk_party;

typedef struct {
  char name[200]; /* empty for a parallel loop */
  uint32_t grid[3], block[3];
} opsdk_launch;

typedef struct {
  opsdk_event event;
  opsdk_party party;
  opsdk_party other; /* the earlier access, or the malloc or free that bears on this one */
  int64_t count;
  uintptr_t address, size;
  uintptr_t start; /* of the memory concerned */
  int64_t bytes, itemsize;
  bool is_changed, is_scattered; /* whether a site's writes changed memory, and in several places */
  bool is_in_frame;              /* whether `text` is the compiler's list of a frame's variables */
  char kind[32];
  char text[1024];
  opsdk_launch launch;
  int32_t depth;
  uintptr_t stack[24]; /* return addresses, innermost first */
} opsdk_finding;

typedef struct {
  /* Set by the caller. */
  opsdk_kernel kernel;
  bool seeks_races;    /* otherwise the build reports to the address sanitizer's hooks */
  int32_t split_depth; /* of the parallel loops whose iterations are told apart: 1 is outermost */
  uint8_t fill;        /* of new memory from malloc */
  double seconds;      /* of the processor's, after which the run is stopped */
  uint8_t *reached;    /* a byte for each of the library's, set where a block of code has run */
  uintptr_t base;      /* where the library is loaded */
  uintptr_t size;
  uintptr_t variables; /* its writable data */
  uintptr_t variables_size;

  /* Set by the run. */
  bool is_stopped, is_cut_short, is_incomplete;
  int32_t loop_depth;       /* the greatest */
  opsdk_launch last_launch; /* with a name if the run ended within it */
  opsdk_party last_party;
  int32_t finding_count;
  opsdk_finding findings[96];
} opsdk_session;

/* Not a power of two, which clang would combine with an address by OR. */
#define OPSDK_SHADOW_OFFSET 0x1000010000

/* Reserves addresses for the shadow, which a build needs as soon as it is loaded. */
bool opsdk_reserve_shadow(void);

void opsdk_begin(opsdk_session *session);
void opsdk_add_region(const void *start, size_t bytes, size_t itemsize, const char *label,
                      int flags);
void opsdk_forget_region(const void *start);
/* Runs the session's kernel. It is itself a kernel, so that it can run inside a trap. */
int32_t opsdk_run_probed(opsdk_call *call);
void opsdk_end(void);
/* cffi reads to here. */

#define HOOK __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

typedef struct {
  uintptr_t start, bytes;
} span;

INLINE bool holds(span memory, uintptr_t address) { return address - memory.start < memory.bytes; }

#pragma GCC visibility push(hidden)

extern opsdk_session *session;
extern void *watched_thread;
extern span variables, thread_locals; /* the library's */
extern uintptr_t stack_top;           /* the kernel's frames lie below it */

INLINE void *this_thread(void) {
#if defined(__clang__) || __GNUC__ >= 11
  return __builtin_thread_pointer();
#else
  return (void *)pthread_self();
#endif
}

INLINE bool is_watched(void) { return this_thread() == watched_thread; }

/* The finding of an event at these sites, with its count raised. It is new if that is 1. */
opsdk_finding *report(opsdk_event event, uintptr_t site, uintptr_t other_site);
opsdk_finding *add_finding(opsdk_event event, uintptr_t site, uintptr_t other_site);
/* Whether there is room for a finding that is only a reason to look further. */
bool has_room_for_hints(void);
void set_text(opsdk_finding *finding, const char *text);

/* Ends the run, before a faulty access is made. */
_Noreturn void stop(void);

/* All of this thread's stack. */
span own_stack(void);

/* This thread's variables of the library that has some at an address, or else an empty span. */
span thread_locals_at(uintptr_t address);

#pragma GCC visibility pop
