#pragma once

#include <opsdk/cuda/cub/block_scan.h>
