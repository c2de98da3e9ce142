#pragma once

#include "tensorpipe/abi.h"

namespace gangway::tensorpipe {

// Makes channels that move tensors between the GPUs of two processes of one machine.
std::shared_ptr<abi::Context> channel_context(int devices);

}  // namespace gangway::tensorpipe
