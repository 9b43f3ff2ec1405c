/* The functions of <opsdk/probes.h>, and the checks that the compiler makes for itself. */
#include <string.h>

#include "races.h"
#include "regions.h"

static void launch(const char *kernel, const uint32_t grid[3], const uint32_t block[3]) {
  private_stack.bytes = (uintptr_t)__builtin_frame_address(0) - private_stack.start;
  begin_parallel();
  order.is_device = true;
  snprintf(order.launch.name, sizeof order.launch.name, "%s", kernel);
  memcpy(order.launch.grid, grid, sizeof order.launch.grid);
  memcpy(order.launch.block, block, sizeof order.launch.block);
}

static void finish(void) {
  end_parallel();
  private_stack = own_stack();
}

static void access_by_device(const void *address, size_t bytes, int how, const void *site) {
  if (how & OPSDK_ATOMICALLY) acquire();
  check_access((uintptr_t)address, bytes, how, (uintptr_t)site);
}

static void trust(int change) { order.trust += change; }

static void tell(opsdk_event event, const char *kind, const char *text, const void *site,
                 const void *other_site) {
  for (int32_t at = 0; at < session->finding_count; ++at) {
    const opsdk_finding *told = &session->findings[at];
    bool is_same = site ? told->party.site == (uintptr_t)site && !strcmp(told->kind, kind)
                        : !strncmp(told->text, text, sizeof told->text - 1);
    if (told->event == event && is_same) return;
  }
  opsdk_finding *finding = add_finding(event, (uintptr_t)site, (uintptr_t)other_site);
  snprintf(finding->kind, sizeof finding->kind, "%s", kind);
  set_text(finding, text);
}

static void fault(const char *kind, const char *text, const void *site, const void *other_site) {
  tell(OPSDK_DEVICE_FAULT, kind, text, site, other_site);
}

static void note(const char *kind, const char *text, const void *site) {
  tell(OPSDK_DEVICE_NOTE, kind, text, site, NULL);
}

HOOK const opsdk_probes *opsdk_probes_in_use(void) {
  static const opsdk_probes probes = {
      .launch = launch,
      .finish = finish,
      .block = enter_block,
      .thread = enter_thread,
      .block_barrier = pass_block_barrier,
      .warp_barrier = pass_warp_barrier,
      .fence = publish,
      .region = opsdk_add_region,
      .forget = opsdk_forget_region,
      .access = access_by_device,
      .trust = trust,
      .fault = fault,
      .note = note,
      .stop = stop,
  };
  return is_watched() && session->seeks_races ? &probes : NULL;
}

/* What both compilers pass to the handlers of their undefined-behaviour sanitizer. */
typedef struct {
  const char *file;
  uint32_t line, column;
} source_place;

typedef struct {
  uint16_t kind, layout; /* an integer's is the logarithm of its bits, and whether it has a sign */
  char name[];
} type_description;

typedef struct {
  source_place place;
  const type_description *array, *subscript;
} subscript_check;

typedef struct {
  source_place place;
  const type_description *type;
  uint8_t alignment_shift;
} alignment_check;

HOOK void __ubsan_handle_out_of_bounds(const subscript_check *check, uintptr_t subscript) {
  if (!is_watched()) return;
  opsdk_finding *finding = report(OPSDK_BAD_SUBSCRIPT, CALLER, 0);
  int spare_bits = 64 - (1 << (check->subscript->layout >> 1));
  if (check->subscript->layout & 1 && spare_bits > 0)
    subscript = (uintptr_t)((intptr_t)(subscript << spare_bits) >> spare_bits);
  finding->address = subscript;
  set_text(finding, check->array->name);
  stop();
}

/* A host's processor forgives what a device's does not. */
HOOK void __ubsan_handle_type_mismatch_v1(const alignment_check *check, uintptr_t address) {
  if (!is_watched() || !order.is_device) return;
  opsdk_finding *finding = report(OPSDK_MISALIGNED, CALLER, 0);
  const region *where = region_at(address);
  if (where) describe_region(finding, where);
  finding->address = address, finding->size = (uintptr_t)1 << check->alignment_shift;
  stop();
}

HOOK void __ubsan_handle_float_cast_overflow(const void *check, uintptr_t value) {
  if (is_watched() && order.is_device) report(OPSDK_UNFITTING_CAST, CALLER, 0);
}
