/* An allocator for NumPy that fills new memory, so that an element never written shows. */
#include "module.h"

static void *allocate(void *byte, size_t size) {
  void *data = malloc(size);
  return data ? memset(data, (int)(uintptr_t)byte, size) : NULL;
}

static void *allocate_zeros(void *byte, size_t count, size_t size) { return calloc(count, size); }

static void *resize(void *byte, void *data, size_t size) { return realloc(data, size); }

static void release(void *byte, void *data, size_t size) { free(data); }

PyObject *set_numpy_allocator(PyObject *module, PyObject *allocator) {
  static PyDataMem_Handler handlers[256]; /* arrays refer to theirs for as long as they live */
  if (!PyLong_Check(allocator)) return PyDataMem_SetHandler(allocator);
  uintptr_t byte = (uint8_t)PyLong_AsLong(allocator);
  handlers[byte] = (PyDataMem_Handler){
      "opsdk_poison", 1, {(void *)byte, allocate, allocate_zeros, resize, release}};
  PyObject *capsule = PyCapsule_New(&handlers[byte], "mem_handler", NULL);
  PyObject *previous = capsule ? PyDataMem_SetHandler(capsule) : NULL;
  Py_XDECREF(capsule);
  return previous;
}
