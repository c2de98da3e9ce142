#include "tensorpipe/entry.h"

#include "base/launcher_notify.h"
#include "base/loaded_libraries.h"
#include "base/log.h"
#include "base/pid_namespace.h"
#include "base/thread.h"
#include "tensorpipe/channel.h"
#include "tensorpipe/guard.h"
#include "tensorpipe/releases.h"
#include "transfer/transfer.h"

namespace gangway::tensorpipe {
namespace {

// Older wheels of PyTorch are built with libstdc++'s earlier std::string.
bool has_cxx11_strings(const void* stock) {
  return symbol_in(library_at(stock), "_ZNK10tensorpipe5Error4whatB5cxx11Ev") != nullptr;
}

Status replace(const void* stock, std::shared_ptr<void>& context) {
  GW_ASSIGN(const bool is_enabled, transfer::is_enabled());
  const Result<int> devices = cuda::load_driver().and_then(cuda::device_count);
  if (!is_enabled || devices.value_or(0) == 0) return {};
  notify_launcher();
  GW_TRY(check_release(library_at(stock)));
  if (has_cxx11_strings(stock)) context = channel_context(*devices);
  return {};
}

void report(const Status& status) {
  if (status) return;
  log(Level::kNotice,
      text("GPU tensors of TensorPipe do not use gangway: {}", describe(status.error())));
}

}  // namespace
}  // namespace gangway::tensorpipe

void gangway_tensorpipe_replace(const void* stock, std::shared_ptr<void>& context) noexcept {
  using namespace gangway::tensorpipe;
  report(gangway::catching([&] { return replace(stock, context); }));
}

void gangway_tensorpipe_guard(const void* stock, std::shared_ptr<void>& context) noexcept {
  using namespace gangway::tensorpipe;
  report(gangway::catching([&] {
    if (has_cxx11_strings(stock)) {
      context = guard(std::static_pointer_cast<abi::Context>(context));
    } else if (gangway::in_private_pid_namespace()) {
      context = unviable_context();
    }
    return gangway::Status();
  }));
}
