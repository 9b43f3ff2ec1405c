/* sum: each block of the output is finished, across all of the inputs, before it is written. That
 * is what lets the output be any of them. */
#include "kernels/isa.h"
#include "kernels/kernels.h"
#include "runtime/cache.h"
#include "runtime/sizes.h"

enum {
  BLOCK_BYTES = 8 << 10,   /* its carry stays in the L1 cache */
  PASS_ROWS = 8,           /* as many streams as the prefetchers follow well */
  GRAIN_BYTES = 128 << 10, /* of input */
};

typedef struct {
  add_loop add;
  const opsdk_slot *inputs;
  char *out;
  int64_t bytes;
  int64_t lead; /* how far the first block is cut short, so that the others start a cache line */
  bool bypass;
} summation;

static void sum_block(const summation *sum, int64_t begin, int64_t end) {
  _Alignas(CACHE_LINE) char carry[2 * BLOCK_BYTES];
  const char *rows[PASS_ROWS];
  add_pass pass = {.rows = rows, .offset = begin, .bytes = end - begin, .carry = carry};
  pass.bypass = sum->bypass && bytes_to_line(sum->out + begin) == 0;
  for (int64_t done = 0, count = sum->inputs->count; done < count; done += pass.row_count) {
    pass.row_count = min64(count - done, PASS_ROWS);
    for (int64_t k = 0; k < pass.row_count; ++k) rows[k] = sum->inputs->tensors[done + k].data;
    pass.resume = done > 0;
    pass.out = done + pass.row_count == count ? sum->out + begin : NULL;
    sum->add(&pass);
  }
}

static void sum_blocks(void *context, int64_t begin, int64_t end) {
  const summation *sum = context;
  for (int64_t block = begin; block < end; ++block) {
    int64_t start = block * BLOCK_BYTES - sum->lead;
    sum_block(sum, max64(start, 0), min64(start + BLOCK_BYTES, sum->bytes));
  }
  if (sum->bypass) finish_bypass();
}

static bool is_in_place(const summation *sum) {
  for (int64_t k = 0; k < sum->inputs->count; ++k) {
    if (sum->inputs->tensors[k].data == sum->out) return true;
  }
  return false;
}

int32_t opsdk_sum(opsdk_call *call) {
  const opsdk_tensor *out = call->outputs[0].tensors;
  summation sum = {.add = (*opsdk_current_isa()->add)[element_of(out)],
                   .inputs = &call->inputs[0],
                   .out = out->data,
                   .bytes = opsdk_numel(out) * element_size(out)};
  int64_t count = sum.inputs->count;
  if (!sum.add) return refuse_dtype(call, "sum", out);
  if (count == 0) return opsdk_fail(call, OPSDK_INVALID_ARGUMENT, "sum needs at least one input");
  if (sum.bytes == 0) return OPSDK_OK;

  sum.bypass = should_bypass_cache(sum.bytes * (count + 1)) && !is_in_place(&sum);
  if (sum.bytes > BLOCK_BYTES) sum.lead = (int64_t)((uintptr_t)sum.out % CACHE_LINE);
  call->parallel_for(ceil_div(sum.lead + sum.bytes, BLOCK_BYTES),
                     ceil_div(GRAIN_BYTES / BLOCK_BYTES, count), sum_blocks, &sum);
  return OPSDK_OK;
}
