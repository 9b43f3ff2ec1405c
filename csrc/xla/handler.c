/* opsdk._xla: the one XLA handler, which runs whichever C kernel it is given.
 *
 * opsdk/frameworks/jax/launch.py is the other half. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <fenv.h>
#include <stdbool.h>

#include "abi.h"
#include "runtime/host.h"

/* The custom call's first attr, an array of int64. Its second is the op's name. Python keeps alive
 * all that this points to. */
typedef struct {
  int64_t process; /* addresses mean nothing to any other */
  opsdk_kernel kernel;
  const opsdk_frame *frame;
  int64_t record_size;
  const opsdk_attr *attrs;
  int64_t attr_count;
  PyObject *in_python; /* makes the same call from addresses, and returns None or a message */
  int64_t lod_count;
  struct {
    int64_t operand, rows;
  } lods[];
} Launch;

static int64_t this_process;
static __typeof__(opsdk_invoke) *invoke;
static const _Atomic int64_t *suspensions; /* those of the call fast path */

static void *fail(const xla_call *call, int code, const char *message) {
  return call->api->new_error(&(xla_failure){{sizeof(xla_failure)}, message, code});
}

static int code_for(int32_t status) {
  switch (status) {
    case OPSDK_INVALID_ARGUMENT:
    case OPSDK_INVALID_TYPE:
      return XLA_INVALID_ARGUMENT;
    case OPSDK_OUT_OF_RANGE:
      return XLA_OUT_OF_RANGE;
    case OPSDK_RESOURCE_EXHAUSTED:
      return XLA_RESOURCE_EXHAUSTED;
    case OPSDK_UNIMPLEMENTED:
      return XLA_UNIMPLEMENTED;
    default:
      return XLA_INTERNAL;
  }
}

static const Launch *find_launch(const xla_attrs *attrs) {
  if (attrs->count != 2 || attrs->types[0] != XLA_ARRAY_ATTR) return NULL;
  const xla_array *words = attrs->values[0];
  if (words->dtype != XLA_INT64 || words->count * sizeof(int64_t) < sizeof(Launch)) return NULL;
  const Launch *launch = words->data;
  return launch->process == this_process ? launch : NULL;
}

/* Kernels index with LoD offsets. Python says what is wrong with any that are not in order. */
static bool lods_in_order(const Launch *launch, const xla_buffers *operands) {
  for (int64_t k = 0; k < launch->lod_count; ++k) {
    const xla_buffer *buffer = operands->buffers[launch->lods[k].operand];
    const int64_t *offsets = buffer->data, count = buffer->dims[0];
    if (!count || offsets[0] != 0 || offsets[count - 1] != launch->lods[k].rows) return false;
    for (int64_t n = 1; n < count; ++n)
      if (offsets[n] < offsets[n - 1]) return false;
  }
  return true;
}

static void *run_in_python(const xla_call *call, const Launch *launch, const uintptr_t *data) {
  PyGILState_STATE state = PyGILState_Ensure();
  Py_ssize_t size = launch->frame->tensor_count * sizeof *data;
  PyObject *message = PyObject_CallFunction(launch->in_python, "y#", (const char *)data, size);
  void *error = NULL;
  if (!message) {
    PyErr_WriteUnraisable(launch->in_python);
    error = fail(call, XLA_INTERNAL, "an opsdk op was interrupted");
  } else if (message != Py_None) {
    error = fail(call, XLA_INVALID_ARGUMENT, PyBytes_AS_STRING(message));
  }
  Py_XDECREF(message);
  PyGILState_Release(state);
  return error;
}

static void *run_kernel(const xla_call *call, const Launch *launch, const uintptr_t *data) {
  /* Python gives no launch to a call with more tensors than the stack should hold. */
  int64_t record[launch->record_size / sizeof(int64_t) + 1];
  int32_t status =
      invoke(launch->kernel, launch->frame, record, data, launch->attrs, launch->attr_count, NULL);
  if (status == OPSDK_OK) return NULL;
  const xla_string *name = call->attrs.values[1];
  const char *reason = ((const opsdk_call *)record)->error;
  char message[1280];
  snprintf(message, sizeof message, "%.*s: %s", (int)name->length, name->text,
           *reason ? reason : "the kernel failed");
  return fail(call, code_for(status), message);
}

static void *handle(xla_call *call) {
  const xla_extension *extension = call->head.extension;
  if (extension && extension->type == XLA_METADATA) {
    extension->metadata->version = (xla_version){{sizeof(xla_version)}, XLA_MAJOR, XLA_MINOR};
    extension->metadata->traits = 0;
    return NULL;
  }
  const Launch *launch = find_launch(&call->attrs);
  if (!launch)
    return fail(call, XLA_FAILED_PRECONDITION,
                "this program calls an opsdk op, and runs only in the process that lowered it");

  int64_t inputs = call->operands.count;
  uintptr_t data[inputs + call->results.count];
  for (int64_t k = 0; k < inputs; ++k) data[k] = (uintptr_t)call->operands.buffers[k]->data;
  for (int64_t k = 0; k < call->results.count; ++k)
    data[inputs + k] = (uintptr_t)call->results.buffers[k]->data;

  /* XLA flushes subnormals to zero, and a kernel must give the bits that it gives elsewhere. */
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  bool is_pythons = *suspensions || !lods_in_order(launch, &call->operands);
  void *error = (is_pythons ? run_in_python : run_kernel)(call, launch, data);
  fesetenv(&mode);
  return error;
}

static PyObject *connect_handler(PyObject *module, PyObject *args) {
  long long process;
  unsigned long long invoke_address, suspensions_address;
  if (!PyArg_ParseTuple(args, "LKK", &process, &invoke_address, &suspensions_address)) return NULL;
  this_process = process;
  invoke = (__typeof__(invoke))(uintptr_t)invoke_address;
  suspensions = (const _Atomic int64_t *)(uintptr_t)suspensions_address;
  return PyCapsule_New((void *)handle, NULL, NULL);
}

static PyMethodDef functions[] = {{"connect", connect_handler, METH_VARARGS}, {NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "opsdk._xla", NULL, -1, functions};

PyMODINIT_FUNC PyInit__xla(void) { return PyModule_Create(&definition); }
