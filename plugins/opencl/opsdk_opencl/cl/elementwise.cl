/* The frame of an opsdk.elementwise kernel. elementwise.py fills in the placeholders. */

#define OPSDK_MOVE(k) opsdk_##k += opsdk_position(opsdk_walks, k, get_global_id(0), opsdk_is_dense)

$preamble

static inline __attribute__((always_inline)) void opsdk_element(
    $parameters, __global char *opsdk_failure, bool opsdk_is_dense) {
  $moves
  const long opsdk_i = 0; /* Each pointer is now at this work item's element. */
  {
$statements
  }
}

__kernel void opsdk_dense($parameters, __global char *opsdk_failure) {
  opsdk_element($arguments, opsdk_failure, true);
}

__kernel void opsdk_strided($parameters, __global char *opsdk_failure) {
  opsdk_element($arguments, opsdk_failure, false);
}
