#pragma once

namespace gangway {

// The fat binaries of route/probe_kernels.cu, transfer/kernels.cu and execute/gpu/kernels.cu. Each
// is embedded in its own layer's target, and is null in a build without the CUDA toolkit.
const void* probe_image();
const void* transfer_image();
const void* executor_image();

// The major version of CUDA that a driver must have for them. 0 without kernels.
inline constexpr int kKernelsCudaMajor = GANGWAY_CUDA_MAJOR;

}  // namespace gangway
