#include "session.h"

#include <link.h>
#include <setjmp.h>
#include <string.h>
#include <time.h>
#include <unwind.h>

#include "heap.h"
#include "locks.h"
#include "loops.h"
#include "order.h"
#include "races.h"
#include "regions.h"
#include "shadow.h"

#define COUNT(array) ((int32_t)(sizeof(array) / sizeof *(array)))

enum { BLOCKS_PER_LOOK = 1 << 16 };

opsdk_session *session;
void *watched_thread;
span variables, thread_locals;
uintptr_t stack_top;

static jmp_buf way_out;
static bool has_returned;
static uint64_t blocks_run;
static double deadline;

span own_stack(void) {
  static __thread span stack;
  pthread_attr_t attributes;
  if (!stack.bytes && !pthread_getattr_np(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, (void **)&stack.start, &stack.bytes);
    pthread_attr_destroy(&attributes);
  }
  return stack;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *context) {
  opsdk_finding *finding = context;
  finding->stack[finding->depth++] = _Unwind_GetIP(frame);
  return finding->depth == COUNT(finding->stack) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static opsdk_party running_party(uintptr_t site) {
  return (opsdk_party){.site = site, .thread = (int32_t)order.thread, .block = order.block};
}

opsdk_finding *report(opsdk_event event, uintptr_t site, uintptr_t other_site) {
  opsdk_finding *finding = session->findings, *end = finding + session->finding_count;
  for (; finding < end; ++finding) {
    if (finding->party.site == site && finding->other.site == other_site && finding->event == event)
      return ++finding->count, finding;
  }
  return add_finding(event, site, other_site);
}

bool has_room_for_hints(void) { return session->finding_count < COUNT(session->findings) / 2; }

opsdk_finding *add_finding(opsdk_event event, uintptr_t site, uintptr_t other_site) {
  opsdk_finding *finding = session->findings + session->finding_count;
  /* When the list is full, each new finding takes the last place, so one that stops a run shows. */
  if (session->finding_count == COUNT(session->findings))
    --finding, session->is_incomplete = true;
  else
    ++session->finding_count;
  *finding = (opsdk_finding){.event = event, .count = 1, .launch = order.launch};
  finding->party = running_party(site);
  finding->other.site = other_site;
  /* A simulated thread's own stack has no end that the unwinder knows. */
  if (holds(own_stack(), (uintptr_t)__builtin_frame_address(0)))
    _Unwind_Backtrace(note_frame, finding);
  return finding;
}

void set_text(opsdk_finding *finding, const char *text) {
  snprintf(finding->text, sizeof finding->text, "%s", text);
}

void stop(void) {
  settle_races();
  session->is_stopped = true;
  _longjmp(way_out, 1);
}

/* The loader makes a thread's copy of the thread-locals when it is first asked for. */
static int find_thread_locals(struct dl_phdr_info *library, size_t size, void *unused) {
  extern void *__tls_get_addr(size_t[2]);
  if (library->dlpi_addr != session->base) return 0;
  for (int k = 0; k < library->dlpi_phnum; ++k) {
    if (library->dlpi_phdr[k].p_type != PT_TLS) continue;
    void *start = __tls_get_addr((size_t[]){library->dlpi_tls_modid, 0});
    thread_locals = (span){(uintptr_t)start, library->dlpi_phdr[k].p_memsz};
  }
  return 1;
}

static int find_holder(struct dl_phdr_info *library, size_t size, void *context) {
  span *sought = context;
  for (int k = 0; k < library->dlpi_phnum && library->dlpi_tls_data; ++k) {
    span own = {(uintptr_t)library->dlpi_tls_data, library->dlpi_phdr[k].p_memsz};
    if (library->dlpi_phdr[k].p_type == PT_TLS && holds(own, sought->start))
      return *sought = own, 1;
  }
  return 0;
}

span thread_locals_at(uintptr_t address) {
  span found = {address, 0};
  dl_iterate_phdr(find_holder, &found);
  return found;
}

void opsdk_begin(opsdk_session *begun) {
  session = begun;
  variables = (span){session->variables, session->variables_size};
  thread_locals = (span){0};
  dl_iterate_phdr(find_thread_locals, NULL);
  has_returned = false, blocks_run = 0;
  begin_order();
  if (session->seeks_races) begin_races();
  begin_heap();
}

int32_t opsdk_run_probed(opsdk_call *call) {
  stack_top = (uintptr_t)__builtin_frame_address(0);
  take_over_loops(call);
  watched_thread = this_thread();
  if (_setjmp(way_out)) return OPSDK_FATAL;
  int32_t status = session->kernel(call);
  has_returned = true;
  return status;
}

void opsdk_end(void) {
  watched_thread = NULL;
  session->last_launch = order.launch, session->last_party = running_party(0);
  if (session->seeks_races) end_races();
  end_heap(has_returned);
  forget_all_regions();
  if (!has_returned) clear_shadow(own_stack());
  end_locks(has_returned);
  session = NULL;
}

static double own_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

__attribute__((noinline)) static void look_at_clock(void) {
  if (blocks_run == BLOCKS_PER_LOOK) deadline = own_seconds() + session->seconds;
  if (own_seconds() >= deadline) session->is_cut_short = true, stop();
}

HOOK void __sanitizer_cov_trace_pc(void) {
  if (!is_watched() || CALLER - session->base >= session->size) return;
  session->reached[CALLER - session->base] = 1;
  if (UNLIKELY(++blocks_run % BLOCKS_PER_LOOK == 0)) look_at_clock();
}
