#include "loan.h"

#include <stdatomic.h>

typedef struct Loan {
  dlpack_managed managed;
  struct Loan *next;
  int64_t axes[]; /* the shape, and then the strides */
} Loan;

static Loan *_Atomic returned;
static atomic_bool main_thread_is_asked;

static void settle(Loan *loan) {
  Py_DECREF((PyObject *)loan->managed.context);
  free(loan);
}

void settle_loans(void) {
  if (!returned) return;
  for (Loan *loan = atomic_exchange(&returned, NULL), *next; loan; loan = next) {
    next = loan->next;
    settle(loan);
  }
}

static int settle_when_asked(void *unused) {
  main_thread_is_asked = false;
  settle_loans();
  return 0;
}

static void settle_later(Loan *loan) {
  loan->next = returned;
  while (!atomic_compare_exchange_weak(&returned, &loan->next, loan)) continue;
  if (atomic_exchange(&main_thread_is_asked, true)) return;
  if (Py_AddPendingCall(settle_when_asked, NULL) < 0) main_thread_is_asked = false;
}

/* A framework may drop a tensor on any thread, and even after Python has ended. This must not wait
 * for the GIL: Paddle calls it under a lock for which the GIL's holder may be waiting. */
static void give_back(dlpack_managed *managed) {
  if (!Py_IsInitialized()) {
    free(managed);
  } else if (!PyGILState_Check()) {
    settle_later((Loan *)managed);
  } else { /* Once there is a subinterpreter, that check always passes. */
    PyGILState_STATE state = PyGILState_Ensure();
    settle((Loan *)managed);
    PyGILState_Release(state);
  }
}

dlpack_managed *lend(PyArrayObject *array) {
  int ndim = PyArray_NDIM(array);
  Loan *loan = malloc(sizeof(Loan) + 2 * (size_t)ndim * sizeof(int64_t));
  if (!loan) return (dlpack_managed *)PyErr_NoMemory();
  int64_t stride = 1;
  for (int axis = ndim - 1; axis >= 0; --axis) {
    loan->axes[axis] = PyArray_DIM(array, axis);
    loan->axes[ndim + axis] = stride;
    stride *= loan->axes[axis] ? loan->axes[axis] : 1;
  }
  loan->managed = (dlpack_managed){
      .major = DLPACK_MAJOR,
      .context = Py_NewRef(array),
      .deleter = give_back,
      .tensor = {.data = PyArray_DATA(array),
                 .device_type = DLPACK_CPU,
                 .ndim = ndim,
                 .dtype = abi_dtype((PyObject *)PyArray_DESCR(array)),
                 .shape = loan->axes,
                 .strides = loan->axes + ndim},
  };
  return &loan->managed;
}
