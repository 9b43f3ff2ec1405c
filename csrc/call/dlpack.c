/* What NumPy cannot do with a DLPack capsule. */
#include "module.h"

#include "dlpack.h"

PyObject *retype_capsule(PyObject *module, PyObject *args) {
  PyObject *capsule;
  int old_code, new_code;
  if (!PyArg_ParseTuple(args, "Oii", &capsule, &old_code, &new_code)) return NULL;
  opsdk_tensor *tensor;
  if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
    tensor = &((dlpack_managed *)PyCapsule_GetPointer(capsule, "dltensor_versioned"))->tensor;
  else if (PyCapsule_IsValid(capsule, "dltensor")) /* a DLManagedTensor starts with its tensor */
    tensor = PyCapsule_GetPointer(capsule, "dltensor");
  else
    return PyErr_Format(PyExc_BufferError, "expected an unused DLPack capsule, received %R",
                        capsule);
  if (tensor->dtype.code != old_code) Py_RETURN_FALSE;
  tensor->dtype.code = (uint8_t)new_code;
  Py_RETURN_TRUE;
}
