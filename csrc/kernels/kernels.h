/* The loops behind the standard ops. Callers have checked shapes and dtypes. */
#pragma once

#include <opsdk/kernel.h>

/* cffi reads from here. */
/* The name of the index-th instruction set that this machine runs, slowest first, or NULL. */
const char *opsdk_isa_name(int32_t index);
/* The kernels use the last of them unless told otherwise. */
void opsdk_select_isa(int32_t index);
int32_t opsdk_selected_isa(void);

/* (X) -> Out, a 0-d int64. */
int32_t opsdk_size(opsdk_call *call);
/* (Vec X) -> Out, which may be any of the inputs. */
int32_t opsdk_sum(opsdk_call *call);
/* (X) -> Out. The repeats follow from the shapes: X's is padded with ones on the left. */
int32_t opsdk_tile(opsdk_call *call);
/* (Grad Out) -> Grad X: the sum over the repeats, in row-major order. */
int32_t opsdk_tile_grad(opsdk_call *call);

/* (X, Y) -> Out, with broadcasting. */
int32_t opsdk_equal(opsdk_call *call);
int32_t opsdk_not_equal(opsdk_call *call);
int32_t opsdk_less_than(opsdk_call *call);
int32_t opsdk_less_equal(opsdk_call *call);
int32_t opsdk_greater_than(opsdk_call *call);
int32_t opsdk_greater_equal(opsdk_call *call);
/* cffi reads to here. */
