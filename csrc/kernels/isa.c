/* Which instruction sets this machine runs, and which of them the kernels use. */
#include "kernels/isa.h"

#include <stdatomic.h>

#include "kernels/kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

static const isa *available[3] = {&opsdk_baseline};
static int32_t available_count = 1;
static atomic_int selected;

#ifdef __x86_64__
/* Older versions of clang do not know it by name. */
static bool has_f16c(void) {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

__attribute__((constructor)) static void detect(void) {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && has_f16c()) {
    available[available_count++] = &opsdk_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      static isa avx512;
      avx512 = opsdk_avx2;
      avx512.name = "avx512";
      avx512.compare = opsdk_avx512_compare;
      avx512.add = opsdk_avx512_add;
      available[available_count++] = &avx512;
    }
  }
  selected = available_count - 1;
}
#endif

const char *opsdk_isa_name(int32_t index) {
  return index >= 0 && index < available_count ? available[index]->name : NULL;
}

void opsdk_select_isa(int32_t index) {
  if (opsdk_isa_name(index)) selected = index;
}

int32_t opsdk_selected_isa(void) { return selected; }

const isa *opsdk_current_isa(void) { return available[selected]; }
