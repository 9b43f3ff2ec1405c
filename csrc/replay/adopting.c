/* Running a C kernel that allocates its own outputs, and making ndarrays of that very memory.
 * opsdk/native/paddle/script.py writes the script. */
#include "replay.h"

#define FIELD PyTuple_GET_ITEM

enum { KERNEL = 1, FRAME, RECORD_SIZE, INPLACE, FAIL, FIND_DTYPE };

static void free_block(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, NULL)); }

/* Takes over the tensor's block, even if it fails. */
static PyObject *adopt(const opsdk_tensor *tensor, PyObject *find_dtype) {
  PyObject *owner = PyCapsule_New(opsdk_block_of(tensor), NULL, free_block);
  if (!owner) {
    free(opsdk_block_of(tensor));
    return NULL;
  }
  PyObject *key[] = {PyLong_FromLong(tensor->dtype.code), PyLong_FromLong(tensor->dtype.bits)};
  PyObject *dtype = key[0] && key[1] ? PyObject_Vectorcall(find_dtype, key, 2, NULL) : NULL;
  Py_XDECREF(key[0]);
  Py_XDECREF(key[1]);
  PyObject *array = dtype ? PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)dtype,
                                                 tensor->ndim, (const npy_intp *)tensor->shape,
                                                 NULL, tensor->data, NPY_ARRAY_CARRAY, NULL)
                          : NULL;
  if (!array)
    Py_DECREF(owner);
  else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
    Py_CLEAR(array);
  return array;
}

static PyObject *collect(PyObject *script, const Replayer *op, const Arguments *arguments,
                         const opsdk_call *call) {
  PyObject *outputs = PyTuple_New(call->output_count);
  for (int64_t k = 0; k < call->output_count; ++k) {
    PyObject *source = FIELD(FIELD(script, INPLACE), k);
    const opsdk_slot *slot = &call->outputs[k];
    if (!outputs) {
      if (source == Py_None && slot->count) free(opsdk_block_of(slot->tensors));
      continue;
    }
    PyObject *output = source != Py_None ? plain_argument(arguments, op, PyLong_AsSsize_t(source))
                       : slot->count     ? adopt(slot->tensors, FIELD(script, FIND_DTYPE))
                                         : Py_NewRef(Py_None);
    if (output)
      PyTuple_SET_ITEM(outputs, k, output);
    else
      Py_CLEAR(outputs);
  }
  if (outputs && call->output_count == 1) Py_SETREF(outputs, Py_NewRef(FIELD(outputs, 0)));
  return outputs;
}

/* `data` starts with the inputs' addresses. */
static PyObject *launch(PyObject *script, const Replayer *op, const Arguments *arguments,
                        const opsdk_frame *frame, uintptr_t *data) {
  uintptr_t *next = data + arguments->first_operand[op->input_count];
  for (int64_t k = 0; k < frame->output_count; ++k) {
    PyObject *source = FIELD(FIELD(script, INPLACE), k);
    if (source == Py_None) {
      *next++ = 0;
      continue;
    }
    const int *range = &arguments->first_operand[PyLong_AsSsize_t(source)];
    for (int operand = range[0]; operand < range[1]; ++operand) *next++ = data[operand];
  }

  opsdk_kernel kernel = (opsdk_kernel)PyLong_AsVoidPtr(FIELD(script, KERNEL));
  int64_t record[PyLong_AsSsize_t(FIELD(script, RECORD_SIZE)) / sizeof(int64_t) + 1];
  const opsdk_call *call = (const opsdk_call *)record;
  PyThreadState *thread = PyEval_SaveThread();
  int32_t status = invoke(kernel, frame, record, data, arguments->attrs, op->attr_count, NULL);
  PyEval_RestoreThread(thread);
  if (status == OPSDK_OK) return collect(script, op, arguments, call);
  return PyObject_CallFunction(FIELD(script, FAIL), "iy", status, call->error);
}

PyObject *run_adopting(PyObject *script, const Replayer *op, const Arguments *arguments) {
  opsdk_frame frame = *(const opsdk_frame *)PyLong_AsVoidPtr(FIELD(script, FRAME));
  frame.keeps_outputs = true;
  uintptr_t data[frame.tensor_count + 1];

  /* Such a kernel may write to any input, so it gets a copy of one that is read-only. */
  PyObject *copies[MAX_OPERANDS];
  int copy_count = 0;
  bool ready = true;
  for (int k = 0; ready && k < arguments->first_operand[op->input_count]; ++k) {
    PyObject *array = arguments->operands[k].object;
    if (!PyArray_ISWRITEABLE((PyArrayObject *)array))
      array = copies[copy_count++] = PyArray_NewCopy((PyArrayObject *)array, NPY_CORDER);
    if ((ready = array)) data[k] = (uintptr_t)PyArray_DATA((PyArrayObject *)array);
  }
  PyObject *result = ready ? launch(script, op, arguments, &frame, data) : NULL;
  while (copy_count) Py_XDECREF(copies[--copy_count]);
  return result;
}
