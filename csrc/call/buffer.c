/* The fields of a Tensor. They are in C so that they are read-only, and yet as quick as slots. */
#include "module.h"

#include <structmember.h>

static PyObject *new_buffer(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  PyObject *device, *dtype, *shape, *storage;
  Py_ssize_t offset = 0;
  if (!PyArg_ParseTuple(args, "OO!O!O|n", &device, &PyArrayDescr_Type, &dtype, &PyTuple_Type,
                        &shape, &storage, &offset))
    return NULL;
  Buffer *self = (Buffer *)type->tp_alloc(type, 0);
  if (self)
    *self = (Buffer){self->ob_base,
                     Py_NewRef(device),
                     Py_NewRef(dtype),
                     Py_NewRef(shape),
                     Py_NewRef(storage),
                     PyTuple_New(0),
                     offset};
  return (PyObject *)self;
}

static int traverse(Buffer *self, visitproc visit, void *arg) {
  Py_VISIT(self->device);
  Py_VISIT(self->storage);
  return 0;
}

static void dealloc(Buffer *self) {
  PyObject_GC_UnTrack(self);
  PyObject *owned[] = {self->storage, self->device, self->dtype, self->shape, self->lod};
  for (size_t k = 0; k < Py_ARRAY_LENGTH(owned); ++k) Py_XDECREF(owned[k]);
  Py_TYPE(self)->tp_free(self);
}

static PyMemberDef members[] = {
    {"device", T_OBJECT_EX, offsetof(Buffer, device), READONLY},
    {"dtype", T_OBJECT_EX, offsetof(Buffer, dtype), READONLY},
    {"shape", T_OBJECT_EX, offsetof(Buffer, shape), READONLY},
    {"storage", T_OBJECT_EX, offsetof(Buffer, storage), READONLY},
    {"offset", T_PYSSIZET, offsetof(Buffer, offset), READONLY},
    {"lod", T_OBJECT_EX, offsetof(Buffer, lod), READONLY},
    {"_lod", T_OBJECT_EX, offsetof(Buffer, lod)},
    {NULL},
};

PyTypeObject buffer_type = {
    PyVarObject_HEAD_INIT(NULL, 0)  //
        .tp_name = "opsdk._call.Buffer",
    .tp_basicsize = sizeof(Buffer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = new_buffer,
    .tp_traverse = (traverseproc)traverse,
    .tp_dealloc = (destructor)dealloc,
    .tp_members = members,
};
