/* The opsdk C ABI: C99 or C++, with nothing to link.
 *
 *   OPSDK_KERNEL(negate) {
 *     const opsdk_tensor *x = call->inputs[0].tensors, *out = call->outputs[0].tensors;
 *     for (int64_t i = 0; i < opsdk_numel(x); ++i)
 *       ((float *)out->data)[i] = -((float *)x->data)[i];
 *     return OPSDK_OK;
 *   }
 *
 * The host owns the call record and all that it points to, until the kernel returns.
 */
#ifndef OPSDK_KERNEL_H
#define OPSDK_KERNEL_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
#include <exception>
#include <new>
extern "C" {
#endif

/* cffi reads from here. */
#define OPSDK_ABI_VERSION 1
#define OPSDK_MAX_RANK 64

/* What a kernel returns. Each failure is raised as the error kind of the same name. */
enum {
  OPSDK_OK = 0,
  OPSDK_INVALID_ARGUMENT = 1,
  OPSDK_INVALID_TYPE = 2,
  OPSDK_OUT_OF_RANGE = 3,
  OPSDK_RESOURCE_EXHAUSTED = 4,
  OPSDK_UNIMPLEMENTED = 5,
  OPSDK_EXTERNAL = 6,
  OPSDK_FATAL = 7
};

/* DLPack's type codes. */
enum {
  OPSDK_INT = 0,
  OPSDK_UINT = 1,
  OPSDK_FLOAT = 2,
  OPSDK_BFLOAT = 4,
  OPSDK_COMPLEX = 5,
  OPSDK_BOOL = 6
};

typedef struct {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes; /* always 1 */
} opsdk_dtype;

/* Laid out as a DLTensor. Data is aligned for its dtype and in the machine's byte order. */
typedef struct {
  void *data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  opsdk_dtype dtype;
  const int64_t *shape;
  const int64_t *strides; /* in elements, and never NULL */
  uint64_t byte_offset;   /* always 0 */
} opsdk_tensor;

/* A plain slot holds one tensor, an absent Optional none, and a Vec any number. */
typedef struct {
  opsdk_tensor *tensors;
  int64_t count;
} opsdk_slot;

/* A list's kind is its element's with OPSDK_ATTR_LIST added. */
enum {
  OPSDK_ATTR_BOOL = 0,
  OPSDK_ATTR_INT = 1,
  OPSDK_ATTR_FLOAT = 2,
  OPSDK_ATTR_STR = 3,
  OPSDK_ATTR_LIST = 4
};

typedef struct {
  int64_t kind;
  int64_t size; /* a list's length, or a string's in bytes */
  union {
    int64_t i; /* an int, or a bool as 0 or 1 */
    double f;
    const char *s; /* UTF-8, ended by a NUL */
    const int64_t *ints;
    const double *floats;
    const char *const *strs;
  } value;
} opsdk_attr;

/* The part [begin, end) of a parallel loop. */
typedef void (*opsdk_task)(void *context, int64_t begin, int64_t end);

/* One run of an element-wise loop. data[k] points to `count` adjacent elements of the call's k-th
 * tensor, inputs first, or to a single element that stands for all of them if bit k of `scalars`
 * is set. An output may be the very memory of an input. */
typedef void (*opsdk_loop)(void *context, void *const *data, int64_t count, uint64_t scalars);

/* Fields are only ever appended: a kernel that wants a new one checks struct_size first. */
typedef struct opsdk_call {
  int64_t struct_size;
  int64_t input_count;
  int64_t output_count;
  int64_t attr_count;
  const opsdk_slot *inputs; /* slots and attrs are in the order of the op's declaration */
  opsdk_slot *outputs;
  const opsdk_attr *attrs;
  opsdk_dtype dtype;  /* the dispatch dtype */
  int32_t error_size; /* the capacity of `error` */
  char *error;        /* a failing kernel's message: see opsdk_fail */
  void *stream;       /* the native handle of the call's stream, or NULL if it has none */
  void *host;         /* private to the host */

  /* Covers [0, count) with tasks on the host's threads, and returns when all have run. A thread is
   * worth waking for `grain` iterations, so fewer than twice that run on the caller's alone. */
  void (*parallel_for)(int64_t count, int64_t grain, opsdk_task task, void *context);

  /* Runs `loop` over every position of the outputs, which share one shape, with the inputs
   * broadcast to it, whatever their strides. `scalars` marks the inputs that `loop` can take as a
   * single element. `grain` is in elements, as for parallel_for. Returns a status. */
  int32_t (*for_each)(struct opsdk_call *call, opsdk_loop loop, void *context, uint64_t scalars,
                      int64_t grain);

  /* Fills `tensor` with new contiguous memory, or returns a failure with `error` set. Any of the
   * call's threads may ask. An output that was inferred with -1 arrives with NULL data, and is
   * allocated by passing it here. Memory that no output names lasts until the kernel returns.
   * The kernel may also change the count of such an output's slot, and to raise it, point the slot
   * at descriptors of its own that last until this thread's next call. */
  int32_t (*allocate)(struct opsdk_call *call, opsdk_tensor *tensor, opsdk_dtype dtype,
                      int32_t ndim, const int64_t *shape);

  /* Gives back early the memory that `allocate` put at `data`. */
  void (*release)(struct opsdk_call *call, void *data);
} opsdk_call;

typedef int32_t (*opsdk_kernel)(opsdk_call *call);
/* cffi reads to here. */

/* OPSDK_KERNEL(name) begins a kernel that the loader can find. Its argument is named `call`. In
 * C++, an exception that leaves it becomes a failure. */
#ifndef __cplusplus
#define OPSDK_KERNEL(name) __attribute__((visibility("default"))) int32_t name(opsdk_call *call)
#else
#define OPSDK_KERNEL(name)                                                               \
  static int32_t opsdk_body_##name(opsdk_call *);                                        \
  extern "C" __attribute__((visibility("default"))) int32_t name(opsdk_call *call) try { \
    return opsdk_body_##name(call);                                                      \
  } catch (const std::bad_alloc &) {                                                     \
    return opsdk_fail(call, OPSDK_RESOURCE_EXHAUSTED, "out of memory");                  \
  } catch (const std::exception &error) {                                                \
    return opsdk_fail(call, OPSDK_FATAL, "%s", error.what());                            \
  } catch (...) {                                                                        \
    return opsdk_fail(call, OPSDK_FATAL, "the kernel threw an exception");               \
  }                                                                                      \
  static int32_t opsdk_body_##name(opsdk_call *call)
#endif

/* Weak, so that each library that includes this header exports it once. */
__attribute__((weak, visibility("default"))) int32_t opsdk_abi_version(void);
int32_t opsdk_abi_version(void) { return OPSDK_ABI_VERSION; }

static inline int64_t opsdk_numel(const opsdk_tensor *tensor) {
  int64_t numel = 1;
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) numel *= tensor->shape[axis];
  return numel;
}

/* Sets the call's message, as printf would, and returns `status` for the kernel to return. */
__attribute__((format(printf, 3, 4))) static inline int32_t opsdk_fail(opsdk_call *call,
                                                                       int32_t status,
                                                                       const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(call->error, (size_t)call->error_size, format, arguments);
  va_end(arguments);
  return status;
}

#ifdef __cplusplus
}
#endif

#endif
