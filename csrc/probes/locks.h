/* Atomics and locks. Each does its work, and says what it orders. */
#pragma once

#include "session.h"

#pragma GCC visibility push(hidden)

/* A kernel that has not returned must give back its locks, or its next run would wait for ever. */
void end_locks(bool has_returned);

#pragma GCC visibility pop
