kernel void tile(global const data_t *x, global data_t *out, opsdk_table walks) {
  long i = get_global_id(0);
  out[opsdk_first(walks, 1) + i] = x[opsdk_step(walks, 0, i)];
}
