#include "loops.h"

#include "races.h"
#include "regions.h"

enum { MOST_OPERANDS = 64 };

static __typeof__(((opsdk_call *)0)->parallel_for) hosts_parallel_for;
static __typeof__(((opsdk_call *)0)->for_each) hosts_for_each;

static int depth;

/* Returns whether the loop that begins is one whose iterations are to be told apart. */
static bool descend(void) {
  if (++depth > session->loop_depth) session->loop_depth = depth;
  return depth == session->split_depth && !order.is_parallel;
}

/* The frames above `boundary` are shared, and those below it belong to each iteration in turn. */
static void begin_loop(void *boundary) {
  uintptr_t shared = (uintptr_t)boundary;
  opsdk_add_region(boundary, stack_top - shared, 1, NULL, 0);
  private_stack.bytes = shared - private_stack.start;
  begin_parallel();
}

static void end_loop(void *boundary) {
  end_parallel();
  private_stack = own_stack();
  opsdk_forget_region(boundary);
}

static void parallel_for(int64_t count, int64_t grain, opsdk_task task, void *context) {
  if (!is_watched()) return hosts_parallel_for(count, grain, task, context);
  if (descend()) {
    void *boundary = __builtin_frame_address(0);
    begin_loop(boundary);
    for (int64_t index = 0; index < count; ++index) {
      enter_block((uint64_t)index);
      task(context, index, index + 1);
    }
    end_loop(boundary);
  } else {
    hosts_parallel_for(count, grain, task, context);
  }
  --depth;
}

typedef struct {
  opsdk_loop loop;
  void *context;
  int operands;
  size_t itemsizes[MOST_OPERANDS];
  uint64_t done;
} elements;

static void one_at_a_time(void *context, void *const *data, int64_t count, uint64_t scalars) {
  elements *all = context;
  void *own[MOST_OPERANDS];
  for (int64_t index = 0; index < count; ++index) {
    for (int k = 0; k < all->operands; ++k)
      own[k] = (char *)data[k] + (scalars >> k & 1 ? 0 : index * all->itemsizes[k]);
    enter_block(all->done++);
    all->loop(all->context, own, 1, scalars);
  }
}

static bool add_operands(elements *all, const opsdk_slot *slots, int64_t count) {
  for (const opsdk_slot *slot = slots; slot < slots + count; ++slot) {
    for (int64_t k = 0; k < slot->count; ++k) {
      if (all->operands == MOST_OPERANDS) return false;
      all->itemsizes[all->operands++] = slot->tensors[k].dtype.bits / 8;
    }
  }
  return true;
}

static int32_t for_each(opsdk_call *call, opsdk_loop loop, void *context, uint64_t scalars,
                        int64_t grain) {
  if (!is_watched()) return hosts_for_each(call, loop, context, scalars, grain);
  elements all = {loop, context};
  bool is_split = descend() && add_operands(&all, call->inputs, call->input_count) &&
                  add_operands(&all, call->outputs, call->output_count);
  void *boundary = __builtin_frame_address(0);
  if (is_split) begin_loop(boundary), loop = one_at_a_time, context = &all;
  call->parallel_for = hosts_parallel_for; /* That is how it does its own work. */
  int32_t status = hosts_for_each(call, loop, context, scalars, grain);
  call->parallel_for = parallel_for;
  if (is_split) end_loop(boundary);
  --depth;
  return status;
}

void take_over_loops(opsdk_call *call) {
  depth = 0;
  hosts_parallel_for = call->parallel_for, hosts_for_each = call->for_each;
  call->parallel_for = parallel_for, call->for_each = for_each;
}
