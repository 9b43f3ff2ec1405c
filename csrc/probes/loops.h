/* The host's parallel loops, run so that each iteration is a party of its own. */
#pragma once

#include "session.h"

#pragma GCC visibility push(hidden)

void take_over_loops(opsdk_call *call);

#pragma GCC visibility pop
