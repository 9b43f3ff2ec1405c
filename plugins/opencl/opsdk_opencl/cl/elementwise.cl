/* The frame of an opsdk.elementwise kernel. programs.py fills in the placeholders. */

/* The last tensor is an output. */
#define OPSDK_MOVE(k) \
  opsdk_##k += k == $last ? opsdk_place(opsdk_walks, k) : opsdk_position(opsdk_walks, k, opsdk_kind)

$preamble

OPSDK_INLINE void opsdk_element($parameters, __global char *opsdk_failure, int opsdk_kind) {
  $moves
  const long opsdk_i = 0; /* Each pointer is now at this work item's element. */
  {
$statements
  }
}

#define OPSDK_ELEMENTWISE(opsdk_name, opsdk_kind)                       \
  __kernel void opsdk_name($parameters, __global char *opsdk_failure) { \
    opsdk_element($arguments, opsdk_failure, opsdk_kind);               \
  }

OPSDK_EACH_KIND(OPSDK_ELEMENTWISE)
