#pragma once

#include <array>
#include <string_view>

namespace gangway::ucx {

// What differs between the releases of UCX. A wrong entry crashes the program, so a release is
// listed only once tests/system/test_ucx.py has run on it.
struct Release {
  static constexpr int kAbsent = -1;

  std::string_view series;
  bool rkey_unpack_has_parameters;
  // Places in uct_iface_internal_ops_t.
  int query_v2;
  int estimate_perf;
  int is_reachable;
  int is_connected;
};

inline constexpr std::array kReleases{Release{"1.18", false, Release::kAbsent, 0, 5, 6},
                                      Release{"1.19", true, Release::kAbsent, 0, 5, 6},
                                      Release{"1.20", true, 0, 1, 7, 8},
                                      Release{"1.21", true, Release::kAbsent, 0, 5, 6},
                                      Release{"1.22", true, 0, 1, 6, 7},
                                      Release{"1.23", true, 0, 1, 6, 7}};

// From a version such as "1.20.1". Null if it is not listed.
constexpr const Release* find_release(std::string_view version) {
  for (const Release& release : kReleases) {
    if (version.substr(0, version.rfind('.')) == release.series) return &release;
  }
  return nullptr;
}

}  // namespace gangway::ucx
