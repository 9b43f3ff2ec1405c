/* What NumPy cannot do with a DLPack capsule. */
#include "module.h"

#include "dlpack.h"

/* A capsule that nobody has consumed. Just one of `managed` and `legacy` is set. */
typedef struct {
  dlpack_managed *managed;
  dlpack_legacy *legacy;
  opsdk_tensor *tensor;
} Contents;

static bool look_into(PyObject *capsule, Contents *found) {
  *found = (Contents){0};
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    found->managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    found->tensor = &found->managed->tensor;
    if (found->managed->major > DLPACK_MAJOR)
      return PyErr_Format(PyExc_BufferError, "it gave version %u", found->managed->major);
  } else if (PyCapsule_IsValid(capsule, "dltensor")) {
    found->legacy = PyCapsule_GetPointer(capsule, "dltensor");
    found->tensor = &found->legacy->tensor;
  } else {
    return PyErr_Format(PyExc_BufferError, "expected an unused capsule, received %R", capsule);
  }
  return true;
}

/* A deleter may run Python, which an error that is on its way would trip. */
static void release(PyObject *owner) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  if (PyCapsule_IsValid(owner, "versioned")) {
    dlpack_managed *managed = PyCapsule_GetPointer(owner, "versioned");
    if (managed->deleter) managed->deleter(managed);
  } else {
    dlpack_legacy *legacy = PyCapsule_GetPointer(owner, "legacy");
    if (legacy->deleter) legacy->deleter(legacy);
  }
  PyErr_Restore(type, error, traceback);
}

static const char *fault_of(const opsdk_tensor *tensor) {
  int type = tensor->device_type;
  if (type != DLPACK_CPU && type != DLPACK_CUDA_HOST && type != DLPACK_ROCM_HOST &&
      type != DLPACK_CUDA_MANAGED)
    return "it is not on the CPU";
  if (tensor->ndim < 0 || tensor->ndim > OPSDK_MAX_RANK) return "it has too many axes";
  return !tensor->data && opsdk_numel(tensor) ? "it holds no memory" : NULL;
}

PyObject *open_capsule(PyObject *module, PyObject *capsule) {
  Contents found;
  if (!look_into(capsule, &found)) return NULL;
  const char *fault = fault_of(found.tensor);
  if (fault) return PyErr_Format(PyExc_BufferError, "%s", fault);
  PyObject *owner = found.managed ? PyCapsule_New(found.managed, "versioned", release)
                                  : PyCapsule_New(found.legacy, "legacy", release);
  if (!owner) return NULL;
  PyCapsule_SetName(capsule, found.managed ? "used_dltensor_versioned" : "used_dltensor");
  /* Before version 1, nothing said that the memory may be written to. */
  uint64_t flags = found.managed ? found.managed->flags : DLPACK_READ_ONLY;
  return Py_BuildValue("NO", array_over(found.tensor, !(flags & DLPACK_READ_ONLY), owner),
                       flags & DLPACK_IS_COPIED ? Py_True : Py_False);
}

PyObject *amend_capsule(PyObject *module, PyObject *args) {
  PyObject *capsule;
  int code, is_copy;
  Contents found;
  if (!PyArg_ParseTuple(args, "Oip", &capsule, &code, &is_copy) || !look_into(capsule, &found))
    return NULL;
  found.tensor->dtype.code = (uint8_t)code;
  if (is_copy && found.managed) found.managed->flags |= DLPACK_IS_COPIED;
  Py_RETURN_NONE;
}
