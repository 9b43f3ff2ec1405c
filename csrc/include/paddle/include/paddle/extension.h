// The header's path in Paddle Inference.
#pragma once

#include "../../extension.h"
