/* Adds up to eight terms, in order. `done` came before, and `left` are to come, these included.
 * A longer sum waits in `partial`, unrounded: `out` may be a term that has yet to be read. */
kernel void opsdk_dense(global const data_t *x0, global const data_t *x1, global const data_t *x2,
                        global const data_t *x3, global const data_t *x4, global const data_t *x5,
                        global const data_t *x6, global const data_t *x7, global acc_t *partial,
                        global data_t *out, opsdk_table walks, long done, long left) {
#define TERM(k) OPSDK_LOAD(x##k, opsdk_first(walks, k) + i)
  long i = get_global_id(0);
  acc_t total = done ? partial[i] + TERM(0) : TERM(0);
  if (left > 1) total += TERM(1);
  if (left > 2) total += TERM(2);
  if (left > 3) total += TERM(3);
  if (left > 4) total += TERM(4);
  if (left > 5) total += TERM(5);
  if (left > 6) total += TERM(6);
  if (left > 7) total += TERM(7);
  if (left > 8)
    partial[i] = total;
  else
    OPSDK_STORE(out, opsdk_first(walks, 9) + i, total);
}
