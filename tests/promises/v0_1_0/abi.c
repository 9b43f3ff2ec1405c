/* The path is relative so that the installed header cannot be found in place of the released one.
 */
#include "include/opsdk/kernel.h"

#include <inttypes.h>
#include <string.h>

#define TRY(expression)                    \
  do {                                     \
    int32_t status = (expression);         \
    if (status != OPSDK_OK) return status; \
  } while (0)

static const opsdk_dtype BYTE = {OPSDK_UINT, 8, 1};

static void print_ints(FILE *text, const int64_t *values, int64_t count) {
  fputs(" [", text);
  for (int64_t i = 0; i < count; ++i) fprintf(text, "%s%" PRId64, i ? " " : "", values[i]);
  fputs("]", text);
}

static void print_tensor(FILE *text, const opsdk_tensor *tensor) {
  fprintf(text, "  device %d:%d dtype %d/%d/%d offset %" PRIu64, tensor->device_type,
          tensor->device_id, tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes,
          tensor->byte_offset);
  print_ints(text, tensor->shape, tensor->ndim);
  print_ints(text, tensor->strides, tensor->ndim);
  fputs("\n", text);
}

static void print_attr(FILE *text, const opsdk_attr *attr) {
  fprintf(text, "attr %" PRId64 ":", attr->kind);
  switch (attr->kind) {
    case OPSDK_ATTR_BOOL:
    case OPSDK_ATTR_INT:
      fprintf(text, " %" PRId64, attr->value.i);
      break;
    case OPSDK_ATTR_FLOAT:
      fprintf(text, " %g", attr->value.f);
      break;
    case OPSDK_ATTR_STR:
      fprintf(text, " %s in %" PRId64 " bytes", attr->value.s, attr->size);
      break;
    case OPSDK_ATTR_LIST + OPSDK_ATTR_BOOL:
    case OPSDK_ATTR_LIST + OPSDK_ATTR_INT:
      print_ints(text, attr->value.ints, attr->size);
      break;
    case OPSDK_ATTR_LIST + OPSDK_ATTR_FLOAT:
      for (int64_t i = 0; i < attr->size; ++i) fprintf(text, " %g", attr->value.floats[i]);
      break;
    case OPSDK_ATTR_LIST + OPSDK_ATTR_STR:
      for (int64_t i = 0; i < attr->size; ++i) fprintf(text, " %s", attr->value.strs[i]);
      break;
  }
  fputs("\n", text);
}

/* Writes the call record as text into the first output, which holds bytes. */
OPSDK_KERNEL(describe) {
  if (call->struct_size < (int64_t)sizeof *call || call->error_size < 1024 || !call->host)
    return opsdk_fail(call, OPSDK_FATAL, "the record is incomplete");
  const opsdk_tensor *out = call->outputs[0].tensors;
  memset(out->data, 0, opsdk_numel(out));
  FILE *text = fmemopen(out->data, opsdk_numel(out), "w");
  fprintf(text, "dtype %d/%d/%d, stream %s, outputs %" PRId64 "\n", call->dtype.code,
          call->dtype.bits, call->dtype.lanes, call->stream ? "set" : "NULL", call->output_count);
  for (const opsdk_slot *slot = call->inputs; slot < call->inputs + call->input_count; ++slot) {
    fprintf(text, "input of %" PRId64 "\n", slot->count);
    for (int64_t k = 0; k < slot->count; ++k) print_tensor(text, &slot->tensors[k]);
  }
  for (int64_t k = 0; k < call->attr_count; ++k) print_attr(text, &call->attrs[k]);
  fclose(text);
  return OPSDK_OK;
}

static void square_part(void *context, int64_t begin, int64_t end) {
  double *values = context;
  for (int64_t i = begin; i < end; ++i) values[i] *= values[i];
}

/* Squares in scratch memory, so a part that runs twice or never shows in the result. */
OPSDK_KERNEL(square) {
  const opsdk_tensor *x = call->inputs[0].tensors;
  int64_t count = opsdk_numel(x);
  opsdk_tensor scratch;
  TRY(call->allocate(call, &scratch, x->dtype, x->ndim, x->shape));
  memcpy(scratch.data, x->data, count * sizeof(double));
  call->parallel_for(count, 16, square_part, scratch.data);
  memcpy(call->outputs[0].tensors->data, scratch.data, count * sizeof(double));
  call->release(call, scratch.data);
  return OPSDK_OK;
}

static void axpy_run(void *context, void *const *data, int64_t count, uint64_t scalars) {
  const double *a = context, *x = data[0], *y = data[1];
  double *out = data[2];
  for (int64_t i = 0; i < count; ++i) out[i] = *a * x[i] + y[scalars & 2 ? 0 : i];
}

OPSDK_KERNEL(axpy) {
  double a = call->attrs[0].value.f;
  return call->for_each(call, axpy_run, &a, 2, 16);
}

/* Allocates each tensor of a Vec. The k-th holds k bytes of the value k. */
OPSDK_KERNEL(ramps) {
  opsdk_tensor *tensors = call->outputs[0].tensors;
  for (int64_t k = 0; k < call->outputs[0].count; ++k) {
    if (tensors[k].data) return opsdk_fail(call, OPSDK_FATAL, "an unsized output has data");
    TRY(call->allocate(call, &tensors[k], BYTE, 1, &k));
    if (k) memset(tensors[k].data, k, k);
  }
  return OPSDK_OK;
}

OPSDK_KERNEL(fail) {
  int32_t status = call->attrs[0].value.i;
  return opsdk_fail(call, status, "status %d", status);
}
