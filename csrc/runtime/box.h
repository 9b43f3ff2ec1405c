/* Copies of a small strided box of elements: how for_each fills and empties its buffers. */
#pragma once

#include <stdint.h>

/* A gather may write this many bytes past the end of its buffer. */
enum { OPSDK_BOX_SLACK = 64 };

typedef struct {
  int64_t length;
  int64_t to;   /* the destination's stride, in bytes */
  int64_t from; /* the source's */
} opsdk_box_axis;

/* Copies elements of `size` bytes. The axes run from the innermost out, and are scratch: the copy
 * reorders them. Where the source repeats along an axis, the destination must be a buffer with
 * slack, whose strides grow from axis to axis. */
void opsdk_copy_box(char *to, const char *from, int64_t size, opsdk_box_axis *axes, int32_t rank);
