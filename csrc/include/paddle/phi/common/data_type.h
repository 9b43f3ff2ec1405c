// Sources include this by name. What they use of it comes with paddle/extension.h.
#pragma once

#include <paddle/extension.h>
