#pragma once

// Adds our transport to every copy of UCX in this process that does not have it yet. UCX calls it
// through the plugin from 1.22 on, and the preloaded library does for older releases.
extern "C" void gangway_join_ucx() noexcept;

// The preloaded library calls it after each ucp_worker_arm. See Burst.
extern "C" void gangway_after_ucx_arm() noexcept;
