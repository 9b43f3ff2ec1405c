#pragma once

#include <opsdk/cuda/cub/warp.h>
