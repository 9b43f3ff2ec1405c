/* Running a C kernel on Python's objects: ndarrays, Tensors, and Specs for what has no memory. */
#include "launch.h"

static bool is_spec(PyObject *tensor) { return PyTuple_Check(tensor) && Py_SIZE(tensor) == 2; }

/* Sets an error if it fails. */
void *address_of(PyObject *array) {
  if (PyArray_Check(array)) return PyArray_DATA((PyArrayObject *)array);
  Buffer *tensor = (Buffer *)array;
  PyObject *handle = field(tensor->storage, names.handle);
  PyObject *backend = handle ? field(tensor->device, names.backend) : NULL;
  PyObject *start = backend ? PyObject_CallMethodOneArg(backend, names.address, handle) : NULL;
  if (start) Py_SETREF(start, PyNumber_Index(start));
  uintptr_t address = start ? PyLong_AsSize_t(start) + tensor->offset : 0;
  Py_XDECREF(start);
  return (void *)address;
}

static inline bool describe_array(Launch *launch, opsdk_tensor *tensor, PyArrayObject *array) {
  return launch_describe(launch, tensor, PyArray_DATA(array),
                         abi_dtype((PyObject *)PyArray_DESCR(array)), PyArray_NDIM(array),
                         PyArray_DIMS(array),
                         PyArray_IS_C_CONTIGUOUS(array) ? NULL : PyArray_STRIDES(array));
}

static bool describe(Launch *launch, opsdk_tensor *tensor, PyObject *object) {
  if (launch->device_type == DLPACK_CPU && is_buffer(object)) object = ((Buffer *)object)->storage;
  if (PyArray_Check(object)) return describe_array(launch, tensor, (PyArrayObject *)object);
  bool sized = is_buffer(object);
  if (!sized && !is_spec(object))
    return PyErr_Format(PyExc_TypeError, "a C kernel cannot take %R as a tensor", object);
  PyObject *dtype = sized ? ((Buffer *)object)->dtype : PyTuple_GET_ITEM(object, 0);
  int64_t sizes[OPSDK_MAX_RANK];
  int ndim = read_shape(sized ? ((Buffer *)object)->shape : PyTuple_GET_ITEM(object, 1), sizes);
  void *data = sized ? address_of(object) : NULL;
  return !PyErr_Occurred() &&
         launch_describe(launch, tensor, data, abi_dtype(dtype), ndim, sizes, NULL);
}

static bool describe_slot(Launch *launch, int64_t index, PyObject *slot) {
  if (PyArray_CheckExact(slot)) {
    opsdk_tensor *tensor = launch_slot(launch, index, 1);
    return tensor && describe_array(launch, tensor, (PyArrayObject *)slot);
  }
  bool is_vec = PyList_CheckExact(slot);
  int64_t count = is_vec ? PyList_GET_SIZE(slot) : slot != Py_None;
  opsdk_tensor *tensors = launch_slot(launch, index, count);
  for (int64_t k = 0; tensors && k < count; ++k)
    if (!describe(launch, &tensors[k], is_vec ? PyList_GET_ITEM(slot, k) : slot)) return false;
  return tensors;
}

/* Writes a scalar attr, or an element of a list, which takes eight bytes whatever its kind. */
static bool pack_scalar(void *word, int64_t kind, PyObject *value) {
  if (kind == OPSDK_ATTR_STR) return (*(const char **)word = PyUnicode_AsUTF8(value));
  bool may_have_failed = kind == OPSDK_ATTR_FLOAT
                             ? (*(double *)word = PyFloat_AsDouble(value)) == -1
                             : (*(int64_t *)word = PyLong_AsLongLong(value)) == -1;
  return !may_have_failed || !PyErr_Occurred();
}

static bool pack_attr(Launch *launch, opsdk_attr *attr, int64_t kind, PyObject *value) {
  *attr = (opsdk_attr){.kind = kind};
  if (kind < OPSDK_ATTR_LIST) {
    if (!pack_scalar(&attr->value, kind, value)) return false;
    if (kind == OPSDK_ATTR_STR) attr->size = strlen(attr->value.s);
    return true;
  }
  if ((attr->size = PyList_Size(value)) < 0) return false;
  int64_t *words = launch_reserve(launch, attr->size * sizeof *words);
  for (int64_t k = 0; words && k < attr->size; ++k)
    if (!pack_scalar(&words[k], kind - OPSDK_ATTR_LIST, PyList_GET_ITEM(value, k))) return false;
  attr->value.ints = words;
  return words;
}

static bool describe_call(Launch *launch, const KernelCall *call) {
  launch->device = call->device;
  launch->device_type = (int32_t)PyLong_AsLong(PyTuple_GET_ITEM(call->dlpack_device, 0));
  launch->device_id = (int32_t)PyLong_AsLong(PyTuple_GET_ITEM(call->dlpack_device, 1));
  Py_ssize_t inputs = call->input_count, attrs = PyBytes_GET_SIZE(call->attr_kinds);
  bool fits = launch_begin(launch, abi_dtype(call->dtype), inputs, call->output_count, attrs);
  for (Py_ssize_t k = 0; fits && k < inputs + call->output_count; ++k)
    fits = describe_slot(launch, k, k < inputs ? call->inputs[k] : call->outputs[k - inputs]);
  for (Py_ssize_t k = 0; fits && k < attrs; ++k)
    fits = pack_attr(launch, &launch->attrs[k], PyBytes_AS_STRING(call->attr_kinds)[k],
                     call->attrs[k]);
  if (!fits && !PyErr_Occurred()) PyErr_NoMemory();
  return fits;
}

static void free_capsule(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, NULL)); }

/* What the kernel allocated in place of a Spec. If it allocated nothing, the Spec stays. */
static PyObject *allocated(Launch *launch, PyObject *given, const opsdk_tensor *tensor) {
  Block *block = is_spec(given) ? launch_detach(launch, tensor->data) : NULL;
  if (!block) return Py_NewRef(given);
  PyObject *array = block->owner;
  PyObject *capsule = array ? NULL : PyCapsule_New(block, NULL, free_capsule);
  if (capsule) return array_over(&block->tensor, true, capsule);
  free(block);
  return array;
}

/* The kernel may have changed how many tensors an output of unknown size has. */
static PyObject *collect(Launch *launch, PyObject *given, const opsdk_slot *slot) {
  if (is_spec(given))
    return slot->count ? allocated(launch, given, slot->tensors) : Py_NewRef(Py_None);
  Py_ssize_t size = PyList_CheckExact(given) ? PyList_GET_SIZE(given) : 0;
  if (!size) return Py_NewRef(given);
  PyObject *list = PyList_New(slot->count);
  for (Py_ssize_t k = 0; list && k < slot->count; ++k)
    fill(&list, k,
         allocated(launch, PyList_GET_ITEM(given, Py_MIN(k, size - 1)), &slot->tensors[k]));
  return list;
}

bool run_kernel(const KernelCall *call) {
  Launch launch;
  opsdk_kernel kernel = (opsdk_kernel)PyLong_AsVoidPtr(call->address);
  bool ok = describe_call(&launch, call);
  if (ok) {
    launch.call.stream = call->stream;
    PyThreadState *thread = PyEval_SaveThread();
    int32_t status = launch_run(&launch, kernel);
    PyEval_RestoreThread(thread);
    ok = status == OPSDK_OK;
    if (!ok) PyObject_CallFunction(runtime.raise_error, "Oiy", call->name, status, launch.error);
  }
  for (Py_ssize_t k = 0; ok && k < call->output_count; ++k) {
    if (PyArray_CheckExact(call->outputs[k])) continue;
    PyObject *output = collect(&launch, call->outputs[k], &launch.call.outputs[k]);
    if ((ok = output)) Py_SETREF(call->outputs[k], output);
  }
  launch_end(&launch);
  return ok;
}

PyObject *launch_call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "a C kernel takes one Call");
  PyObject *call = args[2];
  PyObject *name, *device, *dlpack_device, *dtype, *inputs, *outputs, *attrs, *stream;
  if (!(name = field(call, names.name)) || !(device = field(call, names.device)) ||
      !(dlpack_device = field(device, names.dlpack_device)) ||
      !(dtype = field(call, names.dtype)) || !(inputs = field(call, names.inputs)) ||
      !(outputs = field(call, names.outputs)) || !(attrs = field(call, names.attrs)) ||
      !(stream = field(call, names.stream)))
    return NULL;
  void *native_handle = PyLong_AsVoidPtr(stream);
  if (!native_handle && PyErr_Occurred()) return NULL;
  if (!is_sequence(inputs) || !PyList_CheckExact(outputs) || !is_sequence(attrs) ||
      PySequence_Fast_GET_SIZE(attrs) < PyBytes_GET_SIZE(args[1]))
    return PyErr_Format(PyExc_TypeError, "a Call needs lists of inputs, outputs and every attr");
  bool ok = run_kernel(&(KernelCall){
      .address = args[0],
      .attr_kinds = args[1],
      .name = name,
      .device = device,
      .dlpack_device = dlpack_device,
      .dtype = dtype,
      .inputs = PySequence_Fast_ITEMS(inputs),
      .input_count = PySequence_Fast_GET_SIZE(inputs),
      .outputs = PySequence_Fast_ITEMS(outputs),
      .output_count = PyList_GET_SIZE(outputs),
      .attrs = PySequence_Fast_ITEMS(attrs),
      .stream = native_handle,
  });
  return ok ? Py_NewRef(Py_None) : NULL;
}
