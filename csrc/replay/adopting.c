/* Running a C kernel that allocates its own outputs. */
#include "replay.h"

PyObject *run_adopting(PyObject *script, const Replayer *op, const Arguments *arguments) {
  return PyErr_Format(PyExc_SystemError, "no op gives such a script");
}
