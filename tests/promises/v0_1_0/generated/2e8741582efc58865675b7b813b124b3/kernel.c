#define OPSDK_SIZES 4, 4
#define OPSDK_INPUTS 1
#define OPSDK_LANES 16
#include <opsdk/generated/elementwise.h>
typedef float data_t, acc_t;
#line 1 "<preamble>"


#line 1 "<after the preamble>"
static void opsdk_elements(const opsdk_call *opsdk_record, void *const *opsdk_data,
                           int64_t opsdk_vectors) {
  float k = opsdk_record->attrs[0].value.f;
  float *const opsdk_0 = opsdk_data[0];
  float *const opsdk_1 = opsdk_data[1];
  OPSDK_INDEPENDENT
  for (int64_t opsdk_i = 0; opsdk_i < opsdk_vectors * OPSDK_LANES; ++opsdk_i) {
    float out_grad = {OPSDK_LOAD(opsdk_0, opsdk_i)};
    float x_grad = {0};
#define return goto opsdk_done /* It ends one element, and not the loop. */
    do {
#line 1 "<body>"
x_grad = k * out_grad;

#line 1 "<after the body>"
    } while (0);
#undef return
  opsdk_done:;
    OPSDK_STORE(opsdk_1, opsdk_i, x_grad);
  }
}
