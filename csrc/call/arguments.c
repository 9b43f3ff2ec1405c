/* Binding a call's arguments, and describing them as a key. */
#include "fast_path.h"

enum { TAG_NONE = -1, TAG_ARRAY = -2, TAG_TENSOR = -3, TAG_LIST = -4, TAG_NUMBER = -5 };

static bool put(Arguments *self, const void *words, Py_ssize_t count) {
  if (count > MAX_KEY_WORDS - self->key_words) return false;
  for (Py_ssize_t k = 0; k < count; ++k)
    memcpy(&self->key[self->key_words++], (const int64_t *)words + k, sizeof(int64_t));
  return true;
}

static bool put_word(Arguments *self, int64_t word) { return put(self, &word, 1); }

static Py_ssize_t find_name(PyObject *parameters, PyObject *name) {
  Py_ssize_t count = PyTuple_GET_SIZE(parameters);
  for (Py_ssize_t k = 0; k < count; ++k)
    if (PyTuple_GET_ITEM(parameters, k) == name) return k;
  for (Py_ssize_t k = 0; k < count; ++k)
    if (PyUnicode_Compare(PyTuple_GET_ITEM(parameters, k), name) == 0) return k;
  return -1;
}

static bool bind(Arguments *self, PyObject *const *args, Py_ssize_t count, PyObject *kwnames) {
  const FastOp *op = self->op;
  if (count > op->positional) return false;
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(op->names); ++k)
    self->given[k] = k < count ? args[k] : PyTuple_GET_ITEM(op->defaults, k);
  for (Py_ssize_t k = 0; kwnames && k < PyTuple_GET_SIZE(kwnames); ++k) {
    Py_ssize_t position = find_name(op->names, PyTuple_GET_ITEM(kwnames, k));
    if (position < count) return false;
    self->given[position] = args[count + k];
  }
  return true;
}

static bool describe_array(Arguments *self, PyArrayObject *array) {
  int ndim = PyArray_NDIM(array);
  int64_t flags = PyArray_FLAGS(array) & (NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE);
  int64_t head[] = {TAG_ARRAY, (int64_t)PyArray_TYPE(array) << 32 | flags << 8 | ndim};
  return PyArray_ISNOTSWAPPED(array) && put(self, head, 2) &&
         put(self, PyArray_DIMS(array), ndim) && put(self, PyArray_STRIDES(array), ndim);
}

/* The device goes into the key by address: a shortcut's plan keeps it alive. */
static bool describe_tensor(Arguments *self, const Buffer *tensor) {
  if (!tensor->lod || PyObject_Not(tensor->lod) != 1) return false;
  int64_t sizes[OPSDK_MAX_RANK];
  int ndim = read_shape(tensor->shape, sizes);
  int64_t head[] = {TAG_TENSOR, (intptr_t)tensor->device,
                    (int64_t)((PyArray_Descr *)tensor->dtype)->type_num << 32 | ndim};
  return put(self, head, 3) && put(self, sizes, ndim);
}

static bool is_number(PyObject *value) {
  return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
         PyComplex_CheckExact(value);
}

static bool read_operand(Arguments *self, PyObject *given, bool written) {
  if (self->operand_count == MAX_OPERANDS) return false;
  Operand *operand = &self->operands[self->operand_count++];
  *operand = (Operand){Py_NewRef(given), Py_NewRef(given), written};
  if (PyArray_CheckExact(given)) return describe_array(self, (PyArrayObject *)given);
  if (is_buffer(given)) return describe_tensor(self, (Buffer *)given);
  if (is_number(given)) return put(self, (int64_t[]){TAG_NUMBER, (intptr_t)Py_TYPE(given)}, 2);

  Bridge *bridge = find_bridge(given);
  if (!bridge || (self->bridge && self->bridge != bridge)) return false;
  self->bridge = bridge;
  Py_SETREF(operand->value, view_if_plain(bridge, given, &self->tracked));
  return operand->value && describe_array(self, (PyArrayObject *)operand->value);
}

static bool read_slot(Arguments *self, PyObject *given, uint8_t role) {
  if (given == Py_None) return put_word(self, TAG_NONE);
  if (!(role & ROLE_VEC)) return read_operand(self, given, role & ROLE_WRITTEN);
  if (!is_sequence(given)) return false;
  int64_t head[] = {TAG_LIST, PySequence_Fast_GET_SIZE(given)};
  bool read = put(self, head, 2);
  /* A bridge runs Python, during which another thread may shorten the list. */
  for (Py_ssize_t k = 0; read && k < head[1]; ++k)
    read = k < PySequence_Fast_GET_SIZE(given) &&
           read_operand(self, PySequence_Fast_GET_ITEM(given, k), role & ROLE_WRITTEN);
  return read;
}

static bool read_text(Arguments *self, PyObject *given, bool keyed) {
  Py_ssize_t size;
  const char *text = PyUnicode_AsUTF8AndSize(given, &size);
  bool read = text && strlen(text) == (size_t)size && (!keyed || put_word(self, size));
  for (Py_ssize_t k = 0; read && keyed && k < size; ++k) read = put_word(self, text[k]);
  return read;
}

/* Takes a value of exactly the attr's type, or an int for a float. Any other is Python's. */
static PyObject *read_scalar(Arguments *self, PyObject *given, int kind, bool keyed) {
  static PyTypeObject *const types[] = {&PyBool_Type, &PyLong_Type, &PyFloat_Type, &PyUnicode_Type};
  bool converts = kind == OPSDK_ATTR_FLOAT && PyLong_CheckExact(given);
  if (!converts && !Py_IS_TYPE(given, types[kind])) return NULL;
  PyObject *value = converts ? PyNumber_Float(given) : Py_NewRef(given);
  bool read = value;
  if (kind == OPSDK_ATTR_STR) {
    read = read_text(self, value, keyed);
  } else if (kind == OPSDK_ATTR_FLOAT) {
    read = read && (!keyed || put(self, &(double){PyFloat_AS_DOUBLE(value)}, 1));
  } else {
    int overflow;
    int64_t whole = PyLong_AsLongLongAndOverflow(value, &overflow);
    read = !overflow && (!keyed || put_word(self, whole));
  }
  if (!read) Py_CLEAR(value);
  return value;
}

static PyObject *read_attr(Arguments *self, PyObject *given, uint8_t role) {
  int kind = role & ROLE_KIND;
  bool keyed = role & ROLE_KEYED;
  if (kind < OPSDK_ATTR_LIST) return read_scalar(self, given, kind, keyed);
  PyObject *list = is_sequence(given) ? PySequence_List(given) : NULL;
  if (list && keyed && !put_word(self, PyList_GET_SIZE(list))) Py_CLEAR(list);
  for (Py_ssize_t k = 0; list && k < PyList_GET_SIZE(list); ++k) {
    PyObject *item = read_scalar(self, PyList_GET_ITEM(list, k), kind - OPSDK_ATTR_LIST, keyed);
    if (!item || PyList_SetItem(list, k, item) < 0) Py_CLEAR(list);
  }
  return list;
}

static void find_bounds(PyObject *object, char **low, char **high) {
  PyArrayObject *array = (PyArrayObject *)object;
  *low = PyArray_BYTES(array);
  *high = *low + PyArray_ITEMSIZE(array);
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
    if (!PyArray_CheckExact(target->value)) return true;
    char *low, *high, *other_low, *other_high;
    find_bounds(target->value, &low, &high);
    for (const Operand *other = self->operands; other < end; ++other) {
      if (other == target || is_number(other->value)) continue;
      if (!PyArray_CheckExact(other->value)) return true;
      find_bounds(other->value, &other_low, &other_high);
      if (low < other_high && other_low < high) return true;
    }
  }
  return false;
}

/* Whether the framework's adapter has more to do than view its tensors: refuse a Tensor, or for
 * autograd, copy an ndarray or assign to a target. */
static bool needs_adapter(const Arguments *self) {
  for (const Operand *each = self->operands; each < self->operands + self->operand_count; ++each)
    if (is_buffer(each->given) ||
        (self->tracked && (each->written || PyArray_CheckExact(each->given))))
      return true;
  return false;
}

bool read_arguments(Arguments *self, const FastOp *op, PyObject *const *args, Py_ssize_t count,
                    PyObject *kwnames) {
  self->op = op;
  self->operand_count = self->attr_count = self->key_words = self->first_operand[0] = 0;
  self->bridge = NULL;
  self->tracked = false;
  bool read = bind(self, args, count, kwnames);
  for (Py_ssize_t k = 0; read && k < PyTuple_GET_SIZE(op->names); ++k) {
    if (op->roles[k] & ROLE_ATTR)
      read =
          (self->attrs[self->attr_count++] = read_attr(self, self->given[k], op->roles[k])) != NULL;
    else
      read = read_slot(self, self->given[k], op->roles[k]);
    self->first_operand[k + 1] = self->operand_count;
  }
  if (!read && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
  return read && !(self->bridge && needs_adapter(self)) && !may_overlap(self);
}

void release_arguments(Arguments *self) {
  for (int k = 0; k < self->attr_count; ++k) Py_XDECREF(self->attrs[k]);
  for (int k = 0; k < self->operand_count; ++k) {
    Py_XDECREF(self->operands[k].value);
    Py_DECREF(self->operands[k].given);
  }
}

static PyObject *operands_between(const Arguments *self, int first, int end, bool given) {
  PyObject *list = PyList_New(end - first);
  for (int k = first; list && k < end; ++k)
    fill(&list, k - first, Py_NewRef(given ? self->operands[k].given : self->operands[k].value));
  return list;
}

PyObject *operand_list(const Arguments *self, bool given) {
  return operands_between(self, 0, self->first_operand[self->op->input_count], given);
}

/* Each list is a new one, because a Python kernel may change it. */
PyObject *argument(const Arguments *self, Py_ssize_t parameter) {
  uint8_t role = self->op->roles[parameter];
  if (role & ROLE_ATTR) {
    PyObject *value = self->attrs[parameter - self->op->input_count];
    return role & OPSDK_ATTR_LIST ? PySequence_List(value) : Py_NewRef(value);
  }
  const int *range = &self->first_operand[parameter];
  if (self->given[parameter] == Py_None) return Py_NewRef(Py_None);
  if (role & ROLE_VEC) return operands_between(self, range[0], range[1], false);
  return Py_NewRef(self->operands[range[0]].value);
}

PyObject *argument_list(const Arguments *self, Py_ssize_t first, Py_ssize_t count) {
  PyObject *list = PyList_New(count);
  for (Py_ssize_t k = 0; list && k < count; ++k) fill(&list, k, argument(self, first + k));
  return list;
}
