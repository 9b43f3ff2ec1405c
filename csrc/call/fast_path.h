/* The fast path: a cache from a call's arguments to its plan.
 *
 * arguments.c describes the arguments as a key, fast_op.c asks Python once for that key's shortcut,
 * and shortcut.c takes it. Whatever they cannot describe or take goes to Op.__call__ untouched.
 * opsdk/call/fast_path.py is the other half. */
#ifndef OPSDK_CALL_FAST_PATH_H
#define OPSDK_CALL_FAST_PATH_H

#include "module.h"

/* A call past any of these limits is Python's. */
enum { MAX_PARAMETERS = 32, MAX_OPERANDS = 96, MAX_KEY_WORDS = 768 };

/* A parameter's role. An attr's low bits are its kind. */
enum { ROLE_KIND = 7, ROLE_ATTR = 8, ROLE_KEYED = 16, ROLE_VEC = 32, ROLE_WRITTEN = 64 };

typedef struct {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject *names;    /* tuple: the inputs, the attrs, and `out` if the op has it */
  PyObject *defaults; /* tuple; where there is none, an object that describes as nothing */
  PyObject *find_shortcut;
  PyObject *shortcuts;                /* dict from a key to a shortcut or None */
  PyObject *last_key, *last_shortcut; /* an op mostly gets the same kind of call again */
  Py_ssize_t positional, input_count, attr_count;
  uint8_t roles[MAX_PARAMETERS];
} FastOp;

typedef struct Bridge Bridge;

/* One tensor or number among the arguments. It owns both, as another thread may change a list. */
typedef struct {
  PyObject *given; /* the caller's object */
  PyObject *value; /* the same, or an ndarray that stands for it */
  bool written;
} Operand;

typedef struct {
  const FastOp *op;
  PyObject *given[MAX_PARAMETERS]; /* borrowed */
  int first_operand[MAX_PARAMETERS + 1];
  int operand_count, attr_count, key_words;
  Operand operands[MAX_OPERANDS];
  PyObject *attrs[MAX_PARAMETERS]; /* owned, and of exactly their declared types */
  int64_t key[MAX_KEY_WORDS];
  Bridge *bridge; /* that of the framework whose tensors are among the operands, or NULL */
  bool tracked;   /* whether that framework's autograd must record the call */
} Arguments;

/* Binds and describes a call, or returns false, with no error set but for an interrupt. Either way,
 * release it after. */
bool read_arguments(Arguments *self, const FastOp *op, PyObject *const *args, Py_ssize_t count,
                    PyObject *kwnames);
void release_arguments(Arguments *self);

/* New references to what a kernel would get for one parameter, and to a list for several. */
PyObject *argument(const Arguments *self, Py_ssize_t parameter);
PyObject *argument_list(const Arguments *self, Py_ssize_t first, Py_ssize_t count);
/* A flat list of the inputs' operands: the caller's own objects, or else their values. */
PyObject *operand_list(const Arguments *self, bool given);

/* The fields of a Shortcut, which opsdk/call/fast_path.py explains. */
enum {
  SLOTS,
  RUN,
  FUNCTION,
  NUMBERS,
  OUTPUTS,
  ATTR_NAMES,
  ADDRESS,
  ATTR_KINDS,
  NAME,
  DEVICE,
  DLPACK_DEVICE,
  DTYPE
};

/* Returns the result, or NULL with no error set for a call that is Python's after all. */
PyObject *take_shortcut(PyObject *shortcut, Arguments *arguments);

/* A shortcut never sees a framework's tensor: it gets views, and its result is wrapped after. */
Bridge *find_bridge(PyObject *value);
/* Returns NULL, and may set an error, for a tensor that needs its adapter's attention. */
PyObject *view_if_plain(Bridge *self, PyObject *tensor, bool *tracked);
PyObject *hand_back(PyObject *arrays, PyObject *shortcut, const Arguments *arguments);

#endif
