/* Binding a call's arguments, and describing them as a key. */
#include "replay.h"

enum { TAG_NONE = -1, TAG_ARRAY = -2, TAG_TENSOR = -3, TAG_LIST = -4, TAG_NUMBER = -5 };

static bool is_sequence(PyObject *value) {
  return PyList_CheckExact(value) || PyTuple_CheckExact(value);
}

static bool put(Arguments *self, const void *words, Py_ssize_t count) {
  if (count > MAX_KEY_WORDS - self->key_words) return false;
  for (Py_ssize_t k = 0; k < count; ++k)
    memcpy(&self->key[self->key_words++], (const int64_t *)words + k, sizeof(int64_t));
  return true;
}

static bool put_word(Arguments *self, int64_t word) { return put(self, &word, 1); }

static Py_ssize_t find_name(PyObject *names, PyObject *name) {
  Py_ssize_t count = PyTuple_GET_SIZE(names);
  for (Py_ssize_t k = 0; k < count; ++k)
    if (PyTuple_GET_ITEM(names, k) == name) return k;
  for (Py_ssize_t k = 0; k < count; ++k)
    if (PyUnicode_Compare(PyTuple_GET_ITEM(names, k), name) == 0) return k;
  return -1;
}

static bool bind_values(Arguments *self, const Replayer *op, PyObject *const *args,
                        Py_ssize_t count, PyObject *kwnames) {
  if (count > op->positional) return false;
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(op->names); ++k)
    self->values[k] = k < count ? args[k] : PyTuple_GET_ITEM(op->defaults, k);
  for (Py_ssize_t k = 0; kwnames && k < PyTuple_GET_SIZE(kwnames); ++k) {
    Py_ssize_t position = find_name(op->names, PyTuple_GET_ITEM(kwnames, k));
    if (position < count) return false;
    self->values[position] = args[count + k];
  }
  return true;
}

static bool describe_array(Arguments *self, PyArrayObject *array) {
  _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "opsdk needs a 64-bit platform");
  int ndim = PyArray_NDIM(array);
  int64_t flags = PyArray_FLAGS(array) & (NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE);
  int64_t head[] = {TAG_ARRAY, (int64_t)PyArray_TYPE(array) << 32 | flags << 8 | ndim};
  return PyArray_ISNOTSWAPPED(array) && put(self, head, 2) &&
         put(self, PyArray_DIMS(array), ndim) && put(self, PyArray_STRIDES(array), ndim);
}

/* The device goes into the key by address: a script's plan keeps it alive. */
static bool describe_tensor(Arguments *self, PyObject *tensor) {
  enum { LOD, DEVICE, DTYPE, SHAPE, FIELD_COUNT };
  PyObject *fields[FIELD_COUNT];
  for (int k = 0; k < FIELD_COUNT; ++k) {
    if (!(fields[k] = PyObject_GetAttr(tensor, PyTuple_GET_ITEM(tensor_fields, k)))) return false;
    Py_DECREF(fields[k]); /* the tensor still holds it */
  }
  if (PyObject_Not(fields[LOD]) != 1) return false;
  if (!PyArray_DescrCheck(fields[DTYPE]) || !PyTuple_Check(fields[SHAPE])) return false;
  Py_ssize_t ndim = PyTuple_GET_SIZE(fields[SHAPE]);
  int64_t head[] = {TAG_TENSOR, (intptr_t)fields[DEVICE],
                    (int64_t)((PyArray_Descr *)fields[DTYPE])->type_num << 32 | ndim};
  bool fits = put(self, head, 3);
  for (Py_ssize_t axis = 0; fits && axis < ndim; ++axis)
    fits = put_word(self, PyLong_AsLongLong(PyTuple_GET_ITEM(fields[SHAPE], axis)));
  return fits;
}

static bool read_viewed(Arguments *self, PyObject *tensor, bool written) {
  Bridge *bridge = find_bridge(tensor);
  if (!bridge || (self->bridge && self->bridge != bridge)) return false;
  self->bridge = bridge;
  Operand *operand = &self->operands[self->operand_count++];
  *operand = (Operand){.written = written, .viewed = Py_NewRef(tensor)};
  if (!(operand->object = view_if_plain(bridge, tensor, &self->tracked))) return false;
  operand->data = PyArray_BYTES((PyArrayObject *)operand->object);
  return describe_array(self, (PyArrayObject *)operand->object);
}

static bool is_number(PyObject *value) {
  return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
         PyComplex_CheckExact(value);
}

static bool read_operand(Arguments *self, PyObject *value, bool written) {
  if (self->operand_count == MAX_OPERANDS) return false;
  bool is_array = PyArray_CheckExact(value);
  bool is_tensor = Py_IS_TYPE(value, tensor_type);
  if (!is_array && !is_tensor && !is_number(value)) return read_viewed(self, value, written);
  char *data = is_array ? PyArray_BYTES((PyArrayObject *)value) : NULL;
  self->operands[self->operand_count++] = (Operand){Py_NewRef(value), data, written};
  if (is_array) return describe_array(self, (PyArrayObject *)value);
  if (is_tensor) return describe_tensor(self, value);
  return put(self, (int64_t[]){TAG_NUMBER, (intptr_t)Py_TYPE(value)}, 2);
}

static bool read_slot(Arguments *self, PyObject *value, uint8_t role) {
  if (value == Py_None) return put_word(self, TAG_NONE);
  if (!(role & ROLE_VEC)) return read_operand(self, value, role & ROLE_WRITTEN);
  if (!is_sequence(value)) return false;
  int64_t head[] = {TAG_LIST, PySequence_Fast_GET_SIZE(value)};
  bool read = put(self, head, 2);
  /* A bridge runs Python, during which another thread may shorten the list. */
  for (Py_ssize_t k = 0; read && k < head[1]; ++k)
    read = k < PySequence_Fast_GET_SIZE(value) &&
           read_operand(self, PySequence_Fast_GET_ITEM(value, k), role & ROLE_WRITTEN);
  return read;
}

/* Only Python's own types are read here, and an int for a float. */
static bool read_number(PyObject *value, int kind, int64_t *i, double *f) {
  if (kind == OPSDK_ATTR_BOOL) {
    *i = value == Py_True;
    return PyBool_Check(value);
  }
  if (kind == OPSDK_ATTR_FLOAT && PyFloat_CheckExact(value)) {
    *f = PyFloat_AS_DOUBLE(value);
    return true;
  }
  if (kind == OPSDK_ATTR_STR || !PyLong_CheckExact(value)) return false;
  int overflow;
  int64_t whole = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (kind == OPSDK_ATTR_FLOAT)
    *f = (double)whole;
  else
    *i = whole;
  return !overflow;
}

static bool read_string(Arguments *self, opsdk_attr *attr, PyObject *value, bool keyed) {
  Py_ssize_t size;
  if (!PyUnicode_CheckExact(value) || !(attr->value.s = PyUnicode_AsUTF8AndSize(value, &size)))
    return false;
  attr->size = size;
  bool read = strlen(attr->value.s) == (size_t)size && (!keyed || put_word(self, size));
  for (Py_ssize_t k = 0; read && keyed && k < size; ++k) read = put_word(self, attr->value.s[k]);
  return read;
}

static bool read_attr(Arguments *self, opsdk_attr *attr, PyObject *value, uint8_t role) {
  bool keyed = role & ROLE_KEYED;
  attr->kind = role & ROLE_KIND;
  attr->size = 0;
  if (attr->kind == OPSDK_ATTR_STR) return read_string(self, attr, value, keyed);
  if (attr->kind < OPSDK_ATTR_LIST)
    return read_number(value, attr->kind, &attr->value.i, &attr->value.f) &&
           (!keyed || put(self, &attr->value, 1));

  if (!is_sequence(value)) return false;
  attr->size = PySequence_Fast_GET_SIZE(value);
  if (attr->size > MAX_LIST_WORDS - self->list_words) return false;
  attr->value.ints = &self->lists[self->list_words].i;
  for (Py_ssize_t k = 0; k < attr->size; ++k, ++self->list_words)
    if (!read_number(PySequence_Fast_GET_ITEM(value, k), attr->kind - OPSDK_ATTR_LIST,
                     &self->lists[self->list_words].i, &self->lists[self->list_words].f))
      return false;
  return !keyed || (put_word(self, attr->size) && put(self, attr->value.ints, attr->size));
}

static void find_bounds(const Operand *operand, char **low, char **high) {
  PyArrayObject *array = (PyArrayObject *)operand->object;
  *low = operand->data;
  *high = operand->data + PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    npy_intp reach = PyArray_STRIDE(array, axis) * (PyArray_DIM(array, axis) - 1);
    *(reach < 0 ? low : high) += reach;
  }
}

/* Whether an operand that is written to may touch another. Python knows what to do then. */
static bool may_overlap(const Arguments *self) {
  const Operand *end = self->operands + self->operand_count;
  for (const Operand *target = self->operands; target < end; ++target) {
    if (!target->written) continue;
    if (!target->data) return true;
    char *low, *high, *other_low, *other_high;
    find_bounds(target, &low, &high);
    for (const Operand *other = self->operands; other < end; ++other) {
      if (other == target) continue;
      if (!other->data) return true;
      find_bounds(other, &other_low, &other_high);
      if (low < other_high && other_low < high) return true;
    }
  }
  return false;
}

/* Only ndarrays and numbers may stand beside a framework's tensors, and a tracked call has just
 * those tensors, which it only reads. */
static bool suits_bridge(const Arguments *self) {
  for (const Operand *each = self->operands; each < self->operands + self->operand_count; ++each)
    if (self->tracked ? each->written || !each->viewed : Py_IS_TYPE(each->object, tensor_type))
      return false;
  return true;
}

bool read_arguments(Arguments *self, const Replayer *op, PyObject *const *args, Py_ssize_t count,
                    PyObject *kwnames) {
  self->operand_count = self->list_words = self->key_words = 0;
  self->bridge = NULL;
  self->tracked = false;
  bool read = bind_values(self, op, args, count, kwnames);
  self->first_operand[0] = 0;
  for (Py_ssize_t k = 0; read && k < PyTuple_GET_SIZE(op->names); ++k) {
    uint8_t role = op->roles[k];
    read = role & ROLE_ATTR
               ? read_attr(self, &self->attrs[k - op->input_count], self->values[k], role)
               : read_slot(self, self->values[k], role);
    self->first_operand[k + 1] = self->operand_count;
  }
  if (!read && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
  return read && (!self->bridge || suits_bridge(self)) && !may_overlap(self);
}

void release_arguments(Arguments *self) {
  for (int k = 0; k < self->operand_count; ++k) {
    Py_XDECREF(self->operands[k].object);
    Py_XDECREF(self->operands[k].viewed);
  }
}

static PyObject *plain_number(int kind, const void *word) {
  if (kind == OPSDK_ATTR_FLOAT) return PyFloat_FromDouble(*(const double *)word);
  int64_t whole = *(const int64_t *)word;
  return kind == OPSDK_ATTR_BOOL ? PyBool_FromLong(whole) : PyLong_FromLongLong(whole);
}

PyObject *plain_argument(const Arguments *self, const Replayer *op, Py_ssize_t parameter) {
  PyObject *value = self->values[parameter];
  if (op->roles[parameter] & ROLE_ATTR) {
    const opsdk_attr *attr = &self->attrs[parameter - op->input_count];
    if (attr->kind == OPSDK_ATTR_STR) return Py_NewRef(value);
    if (attr->kind < OPSDK_ATTR_LIST) return plain_number(attr->kind, &attr->value);
    PyObject *list = PyList_New(attr->size);
    for (Py_ssize_t k = 0; list && k < attr->size; ++k) {
      PyObject *number = plain_number(attr->kind - OPSDK_ATTR_LIST, attr->value.ints + k);
      if (number)
        PyList_SET_ITEM(list, k, number);
      else
        Py_CLEAR(list);
    }
    return list;
  }
  if (value == Py_None) return Py_NewRef(value);
  int first = self->first_operand[parameter], count = self->first_operand[parameter + 1] - first;
  if (!(op->roles[parameter] & ROLE_VEC)) return Py_NewRef(self->operands[first].object);
  PyObject *list = PyList_New(count);
  for (int k = 0; list && k < count; ++k)
    PyList_SET_ITEM(list, k, Py_NewRef(self->operands[first + k].object));
  return list;
}

PyObject *plain_arguments(const Arguments *self, const Replayer *op, Py_ssize_t first,
                          Py_ssize_t count) {
  PyObject *list = PyList_New(count);
  for (Py_ssize_t k = 0; list && k < count; ++k) {
    PyObject *value = plain_argument(self, op, first + k);
    if (value)
      PyList_SET_ITEM(list, k, value);
    else
      Py_CLEAR(list);
  }
  return list;
}
