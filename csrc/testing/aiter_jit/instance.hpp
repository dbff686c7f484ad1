// What each instance that AITER generates is compiled on top of, as a family of engine/compiler/ck.py.
#pragma once
#include "torch_stand_in.h"
// After torch's stand-in, since the headers that it names for torch are empty.
#include "gemm_a8w8_common.cuh"
