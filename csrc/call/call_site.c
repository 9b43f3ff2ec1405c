/* Each queued command notes who queued it. In Python that costs as much as the rest of a launch. */
#include "module.h"

static bool is_ours(PyFrameObject *frame) {
  static PyObject *key;
  if (!key && !(key = PyUnicode_InternFromString("__name__"))) return false;
  PyObject *globals = PyFrame_GetGlobals(frame);
  PyObject *name = PyDict_GetItem(globals, key);
  const char *text = name && PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : NULL;
  bool ours = text && !strncmp(text, "opsdk", 5) && (!text[5] || text[5] == '.' || text[5] == '_');
  Py_DECREF(globals);
  return ours;
}

PyObject *call_site(PyObject *module, PyObject *unused) {
  PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get()), *outer;
  if (!frame) return Py_BuildValue("si", "<unknown>", 0);
  while (is_ours(frame) && (outer = PyFrame_GetBack(frame))) Py_SETREF(frame, outer);
  PyCodeObject *code = PyFrame_GetCode(frame);
  PyObject *line = PyErr_Occurred() ? NULL : PyLong_FromLong(PyFrame_GetLineNumber(frame));
  PyObject *site = line ? PyTuple_Pack(2, code->co_filename, line) : NULL;
  Py_XDECREF(line);
  Py_DECREF(code);
  Py_DECREF(frame);
  return site;
}
