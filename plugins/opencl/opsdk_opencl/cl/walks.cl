/* A launch has one table: the width of its rows, where in the table each walk is, and the walks.
 *
 * A walk is the position of a tensor's first element in its buffer, then a size and a stride for
 * each axis, innermost first. The outermost size is given as 0, and ends it. */

typedef __global const long *restrict opsdk_table;

#define OPSDK_INLINE static inline __attribute__((always_inline))

OPSDK_INLINE __global const long *opsdk_axes(opsdk_table walks, int k) {
  return walks + walks[k + 1] + 1;
}

OPSDK_INLINE long opsdk_first(opsdk_table walks, int k) { return opsdk_axes(walks, k)[-1]; }

/* Where in its buffer walk k is after i steps. */
OPSDK_INLINE long opsdk_step(opsdk_table walks, int k, ulong i) {
  __global const long *axis = opsdk_axes(walks, k);
  long position = opsdk_first(walks, k);
  for (; axis[0]; axis += 2) {
    position += i % axis[0] * axis[1];
    i /= axis[0];
  }
  return position + i * axis[1];
}

/* The same for up to four axes. With no branch, a compiler can do it once for a whole group. */
OPSDK_INLINE long opsdk_short_step(opsdk_table walks, int k, ulong i) {
  __global const long *axis = opsdk_axes(walks, k);
  long position = opsdk_first(walks, k);
#pragma unroll
  for (int n = 0; n < 4; ++n) {
    ulong size = axis[0] ? axis[0] : ULONG_MAX;
    position += i % size * axis[1];
    i /= size;
    axis += axis[0] ? 2 : 0;
  }
  return position;
}

/* Where this work item's element is. Dense tensors all have one size. Along a row, each tensor
 * moves by one element or stays. Only the strided kernel divides for each element. */
enum { OPSDK_DENSE, OPSDK_ROWS, OPSDK_STRIDED };

OPSDK_INLINE long opsdk_position(opsdk_table walks, int k, int kind) {
  long i = get_global_id(0);
  if (kind == OPSDK_DENSE) return opsdk_first(walks, k) + i;
  if (kind == OPSDK_STRIDED) return opsdk_step(walks, k, i);
  long row = opsdk_short_step(walks, k, get_global_id(1) * walks[0]);
  return row + (opsdk_axes(walks, k)[1] ? i : 0);
}

/* The same for an output, which is known to move: each case that is not known doubles the code. */
OPSDK_INLINE long opsdk_place(opsdk_table walks, int k) {
  return opsdk_first(walks, k) + get_global_id(1) * walks[0] + get_global_id(0);
}

/* KERNEL(name, kind) defines one of the three. walks.py chooses among them. */
#define OPSDK_EACH_KIND(KERNEL)    \
  KERNEL(opsdk_dense, OPSDK_DENSE) \
  KERNEL(opsdk_rows, OPSDK_ROWS)   \
  KERNEL(opsdk_strided, OPSDK_STRIDED)
