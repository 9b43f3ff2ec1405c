/* The one XLA handler, which runs whichever C kernel a custom call describes.
 *
 * opsdk/frameworks/jax/custom_call.py writes the description, and says what its words are. */
#include "launch.h"

#include <fenv.h>

#include "xla.h"

typedef struct {
  int64_t process; /* addresses mean nothing to any other */
  opsdk_kernel kernel;
  int64_t dtype, input_count, output_count, attr_count;
  int64_t is_shard; /* other devices may be waiting for this one */
  int64_t note_size;
  int64_t words[]; /* the note, and then the slots and attrs */
} Description;

static int64_t this_process;
static int minor_version;
static PyObject *call_in_python;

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

/* The custom call's first attr is the description, and its second is the op's name. */
static const Description *find_description(const xla_attrs *attrs) {
  if (attrs->count != 2 || attrs->types[0] != XLA_ARRAY_ATTR) return NULL;
  const xla_array *words = attrs->values[0];
  if (words->dtype != XLA_INT64 || words->count * sizeof(int64_t) < sizeof(Description))
    return NULL;
  const Description *description = words->data;
  return description->process == this_process ? description : NULL;
}

static opsdk_dtype read_dtype(int64_t word) {
  return (opsdk_dtype){(uint8_t)word, (uint8_t)(word >> 8), 1};
}

static bool are_in_order(const opsdk_tensor *lod, int64_t rows) {
  const int64_t *offsets = lod->data, count = lod->shape[0];
  for (int64_t k = 1; k < count; ++k)
    if (offsets[k] < offsets[k - 1]) return false;
  return count && offsets[0] == 0 && offsets[count - 1] == rows;
}

/* These two return the word after those that they read, or NULL if memory has run out. */
static const int64_t *read_slots(Launch *launch, const int64_t *word, const xla_call *call,
                                 bool *lods_in_order) {
  const xla_buffer *const *buffer = call->operands.buffers;
  for (int64_t slot = 0; slot < launch->call.input_count + launch->call.output_count; ++slot) {
    if (slot == launch->call.input_count) buffer = call->results.buffers;
    int64_t count = *word++, is_lod = *word++, rows = *word++;
    opsdk_tensor *tensors = launch_slot(launch, slot, count);
    if (!tensors) return NULL;
    for (int64_t k = 0; k < count; ++k, ++buffer)
      if (!launch_describe(launch, &tensors[k], (*buffer)->data, read_dtype(*word++),
                           (int)(*buffer)->rank, (*buffer)->dims, NULL))
        return NULL;
    if (is_lod && !are_in_order(tensors, rows)) *lods_in_order = false;
  }
  return word;
}

static const int64_t *read_text(const int64_t *word, const char **text) {
  *text = (const char *)word;
  return word + strlen(*text) / sizeof *word + 1;
}

static const int64_t *read_attr(Launch *launch, const int64_t *word, opsdk_attr *attr) {
  *attr = (opsdk_attr){.kind = word[0], .size = word[1]};
  word += 2;
  if (attr->kind == OPSDK_ATTR_STR) return read_text(word, &attr->value.s);
  if (attr->kind < OPSDK_ATTR_LIST) {
    attr->value.i = *word;
    return word + 1;
  }
  if (attr->kind != OPSDK_ATTR_LIST + OPSDK_ATTR_STR) {
    attr->value.ints = word;
    return word + attr->size;
  }
  const char **texts = launch_reserve(launch, attr->size * sizeof *texts);
  for (int64_t k = 0; texts && k < attr->size; ++k) word = read_text(word, &texts[k]);
  attr->value.strs = texts;
  return texts ? word : NULL;
}

/* Returns false if the op has ceased to exist in Python. Otherwise `error` is its outcome. */
static bool run_in_python(const xla_call *call, const Launch *launch, const Description *described,
                          void **error) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *arrays = PyList_New(call->operands.count + call->results.count);
  Py_ssize_t made = 0;
  for (const opsdk_slot *slot = launch->slots; arrays && made < PyList_GET_SIZE(arrays); ++slot)
    for (int64_t k = 0; arrays && k < slot->count; ++k)
      fill(&arrays, made++, array_over(&slot->tensors[k], true, NULL));
  PyObject *outcome = PyObject_CallFunction(call_in_python, "y#N", (const char *)described->words,
                                            (Py_ssize_t)described->note_size, arrays);
  bool is_known = outcome != Py_NotImplemented;
  if (!outcome) {
    defer_error();
    *error = fail(call, XLA_INTERNAL, "an opsdk op was interrupted");
  } else if (PyBytes_Check(outcome)) {
    *error = fail(call, XLA_INVALID_ARGUMENT, PyBytes_AS_STRING(outcome));
  }
  Py_XDECREF(outcome);
  PyGILState_Release(state);
  return is_known;
}

static void *run(const xla_call *call, const Description *described, Launch *launch) {
  bool lods_in_order = true;
  const int64_t *word = NULL;
  if (launch_begin(launch, read_dtype(described->dtype), described->input_count,
                   described->output_count, described->attr_count))
    word = read_slots(launch, described->words + described->note_size / 8, call, &lods_in_order);
  for (int64_t k = 0; word && k < described->attr_count; ++k)
    word = read_attr(launch, word, &launch->attrs[k]);
  if (!word) return fail(call, XLA_RESOURCE_EXHAUSTED, "the host is out of memory");

  /* Hooks must see the call, and Python says what is wrong with offsets that are out of order. */
  void *error = NULL;
  if ((hook_count || !lods_in_order) && run_in_python(call, launch, described, &error))
    return error;
  int32_t status = lods_in_order
                       ? launch_run(launch, described->kernel)
                       : opsdk_fail(&launch->call, OPSDK_INVALID_ARGUMENT, "a LoD is out of order");
  if (status == OPSDK_OK) return NULL;
  /* Python marks a shard's results as failed, so that its device can go on. */
  if (described->is_shard && run_in_python(call, launch, described, &error)) return error;
  const xla_string *name = call->attrs.values[1];
  char message[1280];
  snprintf(message, sizeof message, "%.*s: %s", (int)name->length, name->text,
           *launch->error ? launch->error : "the kernel failed");
  return fail(call, code_for(status), message);
}

static void *handle(xla_call *call) {
  const xla_extension *extension = call->head.extension;
  if (extension && extension->type == XLA_METADATA) {
    extension->metadata->version = (xla_version){{sizeof(xla_version)}, XLA_MAJOR, minor_version};
    extension->metadata->traits = 0;
    return NULL;
  }
  const Description *described = find_description(&call->attrs);
  if (!described)
    return fail(call, XLA_FAILED_PRECONDITION,
                "this program calls an opsdk op, and runs only in the process that lowered it");

  /* XLA flushes subnormals to zero, and a kernel must give the bits that it gives elsewhere. */
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  Launch launch;
  launch.device = NULL, launch.device_type = DLPACK_CPU, launch.device_id = 0;
  void *error = run(call, described, &launch);
  launch_end(&launch);
  fesetenv(&mode);
  return error;
}

PyObject *xla_handler(PyObject *module, PyObject *args) {
  if (!PyArg_ParseTuple(args, "iLO", &minor_version, &this_process, &call_in_python)) return NULL;
  Py_INCREF(call_in_python);
  return PyCapsule_New((void *)handle, NULL, NULL);
}
