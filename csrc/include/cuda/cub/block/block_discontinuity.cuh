#pragma once

#include <opsdk/cuda/cub/block_neighbours.h>
