// Sources include this beside curand_kernel.h. cuRAND's generators for the host are not simulated.
#pragma once

#include <cuda_runtime.h>
