#pragma once

#include <opsdk/cuda/cub/block_io.h>
