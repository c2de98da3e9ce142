#pragma once

// Marks code that is compiled for both the CPU and the GPU. It must not use fmt or allocate.
#ifdef __CUDACC__
#define GW_PORTABLE __host__ __device__ __forceinline__
#else
#define GW_PORTABLE inline
#endif
