#pragma once

#include <opsdk/cuda/cub/operators.h>
