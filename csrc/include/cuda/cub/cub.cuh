// The parts of cub that ops use.
#pragma once

#include <opsdk/cuda/cub/block_io.h>
#include <opsdk/cuda/cub/block_neighbours.h>
#include <opsdk/cuda/cub/block_reduce.h>
#include <opsdk/cuda/cub/block_scan.h>
#include <opsdk/cuda/cub/device.h>
