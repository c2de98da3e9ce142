#pragma once

namespace gangway {

// The fat binary of execute/kernels.cu; null in a build without the CUDA toolkit.
const void* kernel_image();

}  // namespace gangway
