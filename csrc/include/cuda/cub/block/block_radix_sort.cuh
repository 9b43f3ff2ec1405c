#pragma once

#include <opsdk/cuda/cub/sorting.h>
