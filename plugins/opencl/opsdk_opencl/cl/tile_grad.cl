/* Walk 0 finds an element's first copy, and walk 1 goes from copy to copy in the CPU's order. */
kernel void tile_grad(global const data_t *out_grad, global data_t *x_grad, opsdk_table walks,
                      long copies) {
  long i = get_global_id(0);
  long within = opsdk_step(walks, 0, i) - opsdk_first(walks, 0);
  acc_t total = 0;
  for (long copy = 0; copy < copies; ++copy) {
    acc_t term = OPSDK_LOAD(out_grad, opsdk_step(walks, 1, copy) + within);
    total = copy ? total + term : term; /* 0 + -0 would lose the sign. */
  }
  OPSDK_STORE(x_grad, opsdk_first(walks, 2) + i, total);
}
