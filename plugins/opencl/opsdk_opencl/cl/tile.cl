#define TILE(name, kind)                                                            \
  kernel void name(global const data_t *x, global data_t *out, opsdk_table walks) { \
    out[opsdk_place(walks, 1)] = x[opsdk_position(walks, 0, kind)];                 \
  }

OPSDK_EACH_KIND(TILE)
