/* Loans: ndarrays whose memory a framework uses as a tensor of its own. */
#ifndef OPSDK_CALL_LOAN_H
#define OPSDK_CALL_LOAN_H

#include "module.h"

#include "dlpack.h"

/* Describes a contiguous array, which lives until the deleter has been called. */
dlpack_managed *lend(PyArrayObject *array);

/* Releases the arrays whose deleters were called without the GIL. The main thread does this by
 * itself, but it may be waiting, so every call with a framework's tensors does it too. */
void settle_loans(void);

#endif
