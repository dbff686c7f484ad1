// The kit's HIP headers lack this one. These are the few names from it that CK's headers mention.
#pragma once
#include <hip/hip_runtime.h>

#include <cassert>

typedef _Float16 __half;

inline __host__ __device__ __half __float2half(float value) { return __half(value); }
inline __host__ __device__ float __half2float(__half value) { return float(value); }

inline __device__ __half __hneg(__half value) { return -value; }
inline __device__ __half hceil(__half value) { return __builtin_ceilf16(value); }
inline __device__ __half hfloor(__half value) { return __builtin_floorf16(value); }
inline __device__ __half hexp(__half value) { return __builtin_expf16(value); }
inline __device__ __half hlog(__half value) { return __builtin_logf16(value); }
inline __device__ __half hsin(__half value) { return __builtin_sinf16(value); }
