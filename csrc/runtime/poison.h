/* An allocator for NumPy that fills new memory, so that an element never written shows. */
#ifndef OPSDK_RUNTIME_POISON_H
#define OPSDK_RUNTIME_POISON_H

#include <stdint.h>

/* cffi reads from here. */
/* A new PyDataMem_Handler, or NULL. Arrays refer to it, so it is never freed. */
void *opsdk_poisoning_handler(uint8_t byte);
/* cffi reads to here. */

#endif
