#include <opsdk/generated/body.h>
#include <opsdk/generated/parallel.h>
typedef float data_t;
typedef float acc_t;
#line 1 "<preamble>"
#define EACH(n) for (int64_t n = 0; n < ys_size; ++n)

#line 1 "<after the preamble>"
static void opsdk_body(void *opsdk_context) {
  opsdk_call *const opsdk_record = opsdk_context;
  int64_t const *const weights = opsdk_record->attrs[0].value.ints;
  const int64_t weights_size = opsdk_record->attrs[0].size;
  opsdk_tensor *opsdk_tensor_x = opsdk_record->inputs[0].count ? opsdk_record->inputs[0].tensors : &opsdk_absent;
  float * x = (opsdk_tensor_x)->data;
  int64_t x_numel = opsdk_numel(opsdk_tensor_x);
  int64_t x_ndim = (opsdk_tensor_x)->ndim;
  const int64_t * x_shape = (opsdk_tensor_x)->shape;
  const int64_t * x_strides = (opsdk_tensor_x)->strides;
  const int64_t ys_size = opsdk_record->inputs[1].count;
  const float * ys[opsdk_record->inputs[1].count + 1];
  for (int64_t opsdk_k = 0; opsdk_k < opsdk_record->inputs[1].count; ++opsdk_k)
    ys[opsdk_k] = (opsdk_record->inputs[1].tensors + opsdk_k)->data;
  int64_t ys_numel[opsdk_record->inputs[1].count + 1];
  for (int64_t opsdk_k = 0; opsdk_k < opsdk_record->inputs[1].count; ++opsdk_k)
    ys_numel[opsdk_k] = opsdk_numel(opsdk_record->inputs[1].tensors + opsdk_k);
  int64_t ys_ndim[opsdk_record->inputs[1].count + 1];
  for (int64_t opsdk_k = 0; opsdk_k < opsdk_record->inputs[1].count; ++opsdk_k)
    ys_ndim[opsdk_k] = (opsdk_record->inputs[1].tensors + opsdk_k)->ndim;
  const int64_t * ys_shape[opsdk_record->inputs[1].count + 1];
  for (int64_t opsdk_k = 0; opsdk_k < opsdk_record->inputs[1].count; ++opsdk_k)
    ys_shape[opsdk_k] = (opsdk_record->inputs[1].tensors + opsdk_k)->shape;
  const int64_t * ys_strides[opsdk_record->inputs[1].count + 1];
  for (int64_t opsdk_k = 0; opsdk_k < opsdk_record->inputs[1].count; ++opsdk_k)
    ys_strides[opsdk_k] = (opsdk_record->inputs[1].tensors + opsdk_k)->strides;
  opsdk_tensor *opsdk_tensor_out = opsdk_record->outputs[0].count ? opsdk_record->outputs[0].tensors : &opsdk_absent;
  float * out = (opsdk_tensor_out)->data;
  int64_t out_numel = opsdk_numel(opsdk_tensor_out);
  int64_t out_ndim = (opsdk_tensor_out)->ndim;
  const int64_t * out_shape = (opsdk_tensor_out)->shape;
  const int64_t * out_strides = (opsdk_tensor_out)->strides;
  {
#line 1 "<body>"

    OPSDK_CHECK(weights_size == ys_size, "each of Ys needs a weight");
    OPSDK_PARALLEL_FOR(i, x_numel) EACH(n) out[i] += weights[n] * ys[n][i];


#line 1 "<after the body>"
  }
}
