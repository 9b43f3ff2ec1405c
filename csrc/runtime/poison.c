#include "poison.h"

#include <stdlib.h>
#include <string.h>

/* Version 1 of NumPy's PyDataMem_Handler, which is part of its stable ABI. */
typedef struct {
  char name[127];
  uint8_t version;
  void *context;
  void *(*allocate)(void *context, size_t size);
  void *(*allocate_zeros)(void *context, size_t count, size_t size);
  void *(*resize)(void *context, void *data, size_t size);
  void (*release)(void *context, void *data, size_t size);
} handler;

static void *allocate(void *byte, size_t size) {
  void *data = malloc(size);
  return data ? memset(data, (int)(uintptr_t)byte, size) : NULL;
}

static void *allocate_zeros(void *byte, size_t count, size_t size) { return calloc(count, size); }

static void *resize(void *byte, void *data, size_t size) { return realloc(data, size); }

static void release(void *byte, void *data, size_t size) { free(data); }

void *opsdk_poisoning_handler(uint8_t byte) {
  handler *self = malloc(sizeof *self);
  if (self)
    *self = (handler){"opsdk_poison", 1,      (void *)(uintptr_t)byte, allocate, allocate_zeros,
                      resize,         release};
  return self;
}
