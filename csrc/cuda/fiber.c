#include "fiber.h"

#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64 };

char *fiber_reserve(unsigned count) {
  char *stacks = mmap(NULL, (size_t)count * STACK_SPACING, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  return stacks == MAP_FAILED ? NULL : stacks;
}

/* Returns its lowest address. */
static char *open_stack(char *stacks, unsigned number) {
  char *stack = stacks + (size_t)number * STACK_SPACING + GUARD_BYTES;
  return mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE) ? NULL : stack;
}

#ifdef OPSDK_PORTABLE_FIBERS

bool fiber_prepare(Fiber *fiber, char *stacks, unsigned number, void (*start)(void)) {
  char *stack = open_stack(stacks, number);
  if (!stack || getcontext(fiber)) return false;
  fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
  fiber->uc_link = NULL;
  makecontext(fiber, start, 0);
  return true;
}

void fiber_switch(Fiber *from, Fiber *to) { swapcontext(from, to); }

#else

/* A switch saves what the calling convention makes a callee save. A new fiber "returns" to
 * fiber_entry, which tells unwinders that the stack ends there, and calls a saved register. */
#define FUNCTION(name) ".globl " name "\n.hidden " name "\n.type " name ", %function\n" name ":\n"

// clang-format off
#ifdef __x86_64__
enum { FRAME_WORDS = 7, START_WORD = 4, RETURN_WORD = 6 };
__asm__(".pushsection .text\n.p2align 4\n"
        FUNCTION("fiber_switch")
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov (%rsi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        FUNCTION("fiber_entry")
        ".cfi_startproc\n.cfi_undefined rip\n"
        "call *%rbx\n"
        "ud2\n"
        ".cfi_endproc\n.popsection");
#else
enum { FRAME_WORDS = 20, START_WORD = 0, RETURN_WORD = 11 };
__asm__(".pushsection .text\n.p2align 4\n"
        FUNCTION("fiber_switch")
        "stp x19, x20, [sp, -160]!; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]\n"
        "stp x25, x26, [sp, 48]; stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]\n"
        "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]\n"
        "stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]\n"
        "mov x2, sp; str x2, [x0]\n"
        "ldr x2, [x1]; mov sp, x2\n"
        "ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]\n"
        "ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]\n"
        "ldp x25, x26, [sp, 48]; ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]\n"
        "ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x19, x20, [sp], 160\n"
        "ret\n"
        FUNCTION("fiber_entry")
        ".cfi_startproc\n.cfi_undefined x30\n"
        "blr x19\n"
        "brk 0\n"
        ".cfi_endproc\n.popsection");
#endif
// clang-format on

void fiber_entry(void);

bool fiber_prepare(Fiber *fiber, char *stacks, unsigned number, void (*start)(void)) {
  char *stack = open_stack(stacks, number);
  if (!stack) return false;
  /* The tops are staggered, or all of them would compete for the same few sets of the cache. */
  char *top = stack + STACK_BYTES - number * 5 % 512 * CACHE_LINE;
  void **frame = (void **)top - FRAME_WORDS;
  memset(frame, 0, FRAME_WORDS * sizeof *frame);
  frame[START_WORD] = start;
  frame[RETURN_WORD] = fiber_entry;
  fiber->stack_pointer = frame;
  return true;
}

#endif
