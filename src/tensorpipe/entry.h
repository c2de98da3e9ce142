#pragma once

#include <memory>

// What the preloaded library puts in the place of TensorPipe's cuda_ipc channel. `stock` is an
// address in the library that has that channel, and `context` is a tensorpipe::channel::Context.

// Leaves `context` null unless tensors can take our routes with this release of PyTorch.
extern "C" void gangway_tensorpipe_replace(const void* stock,
                                           std::shared_ptr<void>& context) noexcept;

// Wraps the stock `context`, so that it declines the peers with which it would abort.
extern "C" void gangway_tensorpipe_guard(const void* stock,
                                         std::shared_ptr<void>& context) noexcept;
