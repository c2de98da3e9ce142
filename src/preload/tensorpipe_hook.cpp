#include "preload/next_definition.h"
#include "preload/transfer_library.h"
#include "tensorpipe/entry.h"
#include "tensorpipe/releases.h"

namespace gangway::preload {

// tensorpipe::channel::cuda_ipc::create()
std::shared_ptr<void> create_cuda_ipc() __asm__("_ZN10tensorpipe7channel8cuda_ipc6createEv");

namespace {

void* find_stock(const void* caller) noexcept {
  return next_definition(tensorpipe::kCreateCudaIpc, caller);
}

std::shared_ptr<void> through(const char* entry, const void* stock,
                              std::shared_ptr<void>&& context) noexcept {
  if (const auto function = transfer_function<decltype(gangway_tensorpipe_guard)>(entry)) {
    function(stock, context);
  }
  return std::move(context);
}

}  // namespace

// The stock function may throw, with the program's C++ runtime. Nothing of ours needs unwinding
// then.
std::shared_ptr<void> create_cuda_ipc() {
  void* stock = find_stock(__builtin_return_address(0));
  if (auto own = through("gangway_tensorpipe_replace", stock, nullptr)) return own;
  return through("gangway_tensorpipe_guard", stock,
                 reinterpret_cast<decltype(&create_cuda_ipc)>(stock)());
}

}  // namespace gangway::preload
