kernel void size(global long *out, opsdk_table walks, long elements) {
  out[opsdk_first(walks, 0)] = elements;
}
