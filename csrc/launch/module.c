#include "launch.h"

static PyMethodDef functions[] = {
    {"call_site", call_site, METH_NOARGS},
    {"connect", connect_runtime, METH_VARARGS},
    {"invoke", (PyCFunction)(void (*)(void))invoke, METH_FASTCALL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "opsdk._launch", NULL, -1, functions};

PyMODINIT_FUNC PyInit__launch(void) { return PyModule_Create(&definition); }
