/* One allocation. Its end is noted in C, because Python's finalisers swallow interrupts. */
#include "module.h"

#include <structmember.h>

static PyObject *new_storage(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  PyObject *handle, *size, *release, *lock, *collect;
  if (!PyArg_UnpackTuple(args, "Storage", 5, 5, &handle, &size, &release, &lock, &collect))
    return NULL;
  Storage *self = (Storage *)type->tp_alloc(type, 0);
  if (self)
    *self = (Storage){self->ob_base,
                      Py_NewRef(handle),
                      Py_NewRef(size),
                      Py_NewRef(release),
                      Py_NewRef(lock),
                      Py_NewRef(collect),
                      NULL};
  return (PyObject *)self;
}

static int raise_late(void *error) {
  PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_DECREF(error);
  return -1;
}

void defer_error(void) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (Py_AddPendingCall(raise_late, error) < 0) Py_DECREF(error);
  Py_DECREF(type);
  Py_XDECREF(traceback);
}

/* Python could be interrupted between trying the lock and its `try`, and so never release it. */
static void collect_if_idle(const Storage *self) {
  PyObject *held = PyObject_CallMethod(self->lock, "acquire", "O", Py_False);
  PyObject *done = held == Py_True ? PyObject_CallNoArgs(self->collect) : NULL;
  if (PyErr_Occurred()) defer_error();
  if (held == Py_True) Py_XSETREF(done, PyObject_CallMethod(self->lock, "release", NULL));
  Py_XDECREF(done);
  Py_XDECREF(held);
}

static void dealloc(Storage *self) {
  if (self->weakrefs) PyObject_ClearWeakRefs((PyObject *)self);
  PyObject *earlier[3];
  PyErr_Fetch(&earlier[0], &earlier[1], &earlier[2]);
  PyObject *block = PyTuple_Pack(2, self->handle, self->size);
  PyObject *done = block ? PyObject_CallOneArg(self->release, block) : NULL;
  if (done && self->collect != Py_None) collect_if_idle(self);
  if (PyErr_Occurred()) defer_error();
  PyObject *owned[] = {done,          block,      self->handle,  self->size,
                       self->release, self->lock, self->collect, self->writer};
  for (size_t k = 0; k < Py_ARRAY_LENGTH(owned); ++k) Py_XDECREF(owned[k]);
  PyErr_Restore(earlier[0], earlier[1], earlier[2]);
  Py_TYPE(self)->tp_free(self);
}

static PyMemberDef members[] = {
    {"handle", T_OBJECT_EX, offsetof(Storage, handle), READONLY},
    {"size", T_OBJECT_EX, offsetof(Storage, size), READONLY},
    {"writer", T_OBJECT, offsetof(Storage, writer)},
    {NULL},
};

PyTypeObject storage_type = {
    PyVarObject_HEAD_INIT(NULL, 0)  //
        .tp_name = "opsdk._call.Storage",
    .tp_basicsize = sizeof(Storage),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(Storage, weakrefs),
    .tp_new = new_storage,
    .tp_dealloc = (destructor)dealloc,
    .tp_members = members,
};
