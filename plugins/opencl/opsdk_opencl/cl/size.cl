kernel void size(global long *out, long count, opsdk_table walks, long elements) {
  if (get_global_id(0) < count) out[opsdk_first(walks, 0)] = elements;
}
