#pragma once

#include <opsdk/cuda/cub/device.h>
