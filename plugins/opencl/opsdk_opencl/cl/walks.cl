/* A launch has one table of walks, which begins with where in the table each of them is.
 *
 * A walk is the position of a tensor's first element in its buffer, then a size and a stride for
 * each axis, innermost first. The outermost size is given as 0, and ends it. */

typedef __global const long *restrict opsdk_table;

static inline long opsdk_first(opsdk_table walks, int k) { return walks[walks[k]]; }

/* Where in its buffer walk k is after i steps. */
static inline long opsdk_step(opsdk_table walks, int k, ulong i) {
  __global const long *axis = walks + walks[k] + 1;
  long position = opsdk_first(walks, k);
  for (; axis[0]; axis += 2) {
    position += i % axis[0] * axis[1];
    i /= axis[0];
  }
  return position + i * axis[1];
}

/* A kernel that may broadcast comes as `dense` and `strided`: only the first can be vectorised. */
static inline long opsdk_position(opsdk_table walks, int k, long i, bool is_dense) {
  return is_dense ? opsdk_first(walks, k) + i : opsdk_step(walks, k, i);
}
