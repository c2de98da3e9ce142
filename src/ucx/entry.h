#pragma once

namespace gangway::ucx {

inline constexpr const char* kTransferLibrary = "libgangway-transfer.so";
inline constexpr const char* kEntry = "gangway_join_ucx";

}  // namespace gangway::ucx

// Adds our transport to every copy of UCX in this process that does not have it yet. UCX calls it
// through the plugin from 1.22 on, and the preloaded library does for older releases.
extern "C" void gangway_join_ucx() noexcept;
