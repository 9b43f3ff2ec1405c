#pragma once

#include <opsdk/cuda/cub/block_reduce.h>
