/* The call fast path: a memo of what Python decided for each kind of call.
 *
 * It has no rules of its own. It describes a call's arguments as a key, asks Python once for a
 * script for that key, and from then on runs the script. Whatever it cannot describe, or Python
 * gives no script for, goes to Op.__call__ untouched. opsdk/call/replay.py is the other half. */
#ifndef OPSDK_REPLAY_H
#define OPSDK_REPLAY_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL opsdk_replay_numpy
#ifndef OPSDK_REPLAY_MODULE
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <stdbool.h>
#include <stddef.h>

#include "runtime/host.h"

/* A call past any of these limits is Python's. */
enum { MAX_PARAMETERS = 32, MAX_OPERANDS = 96, MAX_KEY_WORDS = 768, MAX_LIST_WORDS = 128 };

/* A parameter's role. An attr's low bits are its kind. */
enum { ROLE_KIND = 7, ROLE_ATTR = 8, ROLE_KEYED = 16, ROLE_VEC = 32, ROLE_WRITTEN = 64 };

typedef struct {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject *names;    /* tuple: the inputs, the attrs, and `out` if the op has it */
  PyObject *defaults; /* tuple; where there is none, an object that describes as nothing */
  PyObject *scripts;  /* dict from key to script or None */
  PyObject *last_key, *last_script; /* an op mostly gets the same kind of call again */
  Py_ssize_t positional, input_count, attr_count;
  uint8_t roles[MAX_PARAMETERS];
} Replayer;

typedef struct Bridge Bridge;

/* One tensor among the arguments. */
typedef struct {
  PyObject *object; /* owned, because another thread may change the list that it came in */
  char *data;       /* NULL for an opsdk.Tensor or a Python number */
  bool written;
  PyObject *viewed; /* owned: the framework's tensor that `object` is a view of, or NULL */
} Operand;

typedef struct {
  PyObject *values[MAX_PARAMETERS]; /* borrowed */
  int first_operand[MAX_PARAMETERS + 1];
  int operand_count;
  Operand operands[MAX_OPERANDS];
  opsdk_attr attrs[MAX_PARAMETERS];
  int list_words;
  union {
    int64_t i;
    double f;
  } lists[MAX_LIST_WORDS];
  int key_words;
  int64_t key[MAX_KEY_WORDS];
  Bridge *bridge; /* that of the framework whose tensors are among the operands, or NULL */
  bool tracked;   /* whether that framework's autograd must record the call */
} Arguments;

/* What opsdk/call/replay.py hands over at import. */
extern PyTypeObject *tensor_type;
extern __typeof__(opsdk_invoke) *invoke;
extern PyObject *tensor_fields; /* tuple: the names of _lod, _device, _dtype and _shape */

/* Binds and describes a call, or returns false, with no error set but for an interrupt. Either way,
 * release it after. */
bool read_arguments(Arguments *self, const Replayer *op, PyObject *const *args, Py_ssize_t count,
                    PyObject *kwnames);
void release_arguments(Arguments *self);

/* New references to the arguments as Python's rules would leave them: with lists that are fresh,
 * and attrs of exactly their types. */
PyObject *plain_argument(const Arguments *self, const Replayer *op, Py_ssize_t parameter);
PyObject *plain_arguments(const Arguments *self, const Replayer *op, Py_ssize_t first,
                          Py_ssize_t count);

/* A script never sees a framework's tensor: it gets views, and its result is wrapped after. */
extern PyTypeObject bridge_type;
Bridge *find_bridge(PyObject *value);
/* Returns NULL, and may set an error, for a tensor that needs its adapter's attention. */
PyObject *view_if_plain(Bridge *self, PyObject *tensor, bool *tracked);
PyObject *hand_back(PyObject *arrays, Replayer *op, Arguments *arguments);

PyObject *run_adopting(PyObject *script, const Replayer *op, const Arguments *arguments);
PyObject *run_script(PyObject *script, const Replayer *op, const Arguments *arguments);

#endif
