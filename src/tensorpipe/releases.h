#pragma once

#include <filesystem>

#include "base/descriptor.h"
#include "base/error.h"

namespace gangway::tensorpipe {

// tensorpipe::channel::cuda_ipc::create(), which the preloaded library stands in front of.
inline constexpr const char* kCreateCudaIpc = "_ZN10tensorpipe7channel8cuda_ipc6createEv";

// The releases of PyTorch with which the GPU suite has run the channel.
inline constexpr std::array kPyTorchReleases{"2.11"};

// `library` is torch/lib/libtorch_cuda.so.
inline Status check_release(const std::filesystem::path& library) {
  constexpr std::string_view kStart = "__version__ = '";
  const std::string file =
      read_small_file(library.parent_path().parent_path() / "version.py").value_or("");
  const std::size_t start = file.find(kStart);
  std::string version = start == std::string::npos ? "" : file.substr(start + kStart.size());
  version = version.substr(0, version.find('\''));
  const std::vector<std::string> known(kPyTorchReleases.begin(), kPyTorchReleases.end());
  for (const std::string& release : known) {
    if (version.starts_with(text("{}.", release))) return {};
  }
  return fail(cause::kPyTorchReleaseUnknown, "{} is of PyTorch {}, and gangway knows {}",
              library.native(), version.empty() ? "of no known version" : version,
              join(known, ", "));
}

}  // namespace gangway::tensorpipe
