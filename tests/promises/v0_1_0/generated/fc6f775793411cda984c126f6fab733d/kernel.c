#include <opsdk/generated/body.h>
typedef opsdk_float16 data_t;
typedef float acc_t;
#line 1 "<preamble>"


#line 1 "<after the preamble>"
static void opsdk_body(void *opsdk_context) {
  opsdk_call *const opsdk_record = opsdk_context;
  opsdk_tensor *opsdk_tensor_x = opsdk_record->inputs[0].count ? opsdk_record->inputs[0].tensors : &opsdk_absent;
  const opsdk_float16 * x = (opsdk_tensor_x)->data;
  int64_t x_numel = opsdk_numel(opsdk_tensor_x);
  int64_t x_ndim = (opsdk_tensor_x)->ndim;
  const int64_t * x_shape = (opsdk_tensor_x)->shape;
  const int64_t * x_strides = (opsdk_tensor_x)->strides;
  opsdk_tensor *opsdk_tensor_index = opsdk_record->inputs[1].count ? opsdk_record->inputs[1].tensors : &opsdk_absent;
  const int64_t * index = (opsdk_tensor_index)->data;
  int64_t index_numel = opsdk_numel(opsdk_tensor_index);
  int64_t index_ndim = (opsdk_tensor_index)->ndim;
  const int64_t * index_shape = (opsdk_tensor_index)->shape;
  const int64_t * index_strides = (opsdk_tensor_index)->strides;
  opsdk_tensor *opsdk_tensor_out = opsdk_record->outputs[0].count ? opsdk_record->outputs[0].tensors : &opsdk_absent;
  opsdk_float16 * out = (opsdk_tensor_out)->data;
  int64_t out_numel = opsdk_numel(opsdk_tensor_out);
  int64_t out_ndim = (opsdk_tensor_out)->ndim;
  const int64_t * out_shape = (opsdk_tensor_out)->shape;
  const int64_t * out_strides = (opsdk_tensor_out)->strides;
  {
#line 1 "<body>"

    OPSDK_ALLOC(out, index_numel);
    for (int64_t i = 0; i < index_numel; ++i) OPSDK_STORE(out, i, OPSDK_LOAD(x, index[i]));


#line 1 "<after the body>"
  }
}
