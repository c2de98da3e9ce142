#pragma once

#include <array>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace gangway {

// An environment variable's value without surrounding blanks; empty if it is not set.
std::string environment(const char* name);

// Settings are read when they are used, so a program may set them after loading the library.
struct Setting {
  enum class Type { kText, kSeconds, kOneOf, kSomeOf };

  const char* name;
  Type type;
  std::string_view fallback;
  std::string_view choices;
  std::string_view help;

  std::string value() const;
  Result<std::chrono::milliseconds> duration() const;
  // The chosen words, in lower case: exactly one for kOneOf.
  Result<std::vector<std::string>> chosen() const;
};

namespace setting {

inline constexpr Setting kDevice{"GANGWAY_DEVICE", Setting::Type::kOneOf, "auto", "auto,cuda,cpu",
                                 "Where buffers live. auto: on the GPU if there is one."};
inline constexpr Setting kRequire{"GANGWAY_REQUIRE", Setting::Type::kSomeOf, "",
                                  "direct,relay,host,net",
                                  "Use only these routes; a pair that gets none is an error."};
inline constexpr Setting kDirectory{"GANGWAY_DIR", Setting::Type::kText, "", "",
                                    "A directory for the ranks' Unix sockets, and the broker's."};
inline constexpr Setting kSecret{"GANGWAY_SECRET", Setting::Type::kText, "", "",
                                 "The job's key when it meets at NCCL_COMM_ID."};
inline constexpr Setting kInitTimeout{"GANGWAY_INIT_TIMEOUT", Setting::Type::kSeconds, "600", "",
                                      "Seconds that init waits for the other ranks."};
inline constexpr Setting kProbeTimeout{"GANGWAY_PROBE_TIMEOUT", Setting::Type::kSeconds, "10", "",
                                       "Seconds that a route may take to carry its test pattern."};
inline constexpr Setting kCommId{"NCCL_COMM_ID", Setting::Type::kText, "", "",
                                 "HOST:PORT of rank 0, for ranks that cannot pass an id around."};
inline constexpr Setting kDebug{"NCCL_DEBUG", Setting::Type::kText, "", "",
                                "WARN logs failed calls; INFO adds routes and refusals."};
inline constexpr Setting kDebugFile{
    "NCCL_DEBUG_FILE", Setting::Type::kText, "", "",
    "Where those lines go instead. %h is the host name and %p the PID."};
inline constexpr Setting kInterfaces{"NCCL_SOCKET_IFNAME", Setting::Type::kText, "", "",
                                     "The network interfaces at which peers are told to call."};
inline constexpr Setting kP2pDisable{"NCCL_P2P_DISABLE", Setting::Type::kText, "", "",
                                     "1 leaves out the routes between GPUs, direct and relay."};

inline constexpr std::array kAll{&kDevice,      &kRequire,      &kDirectory, &kSecret,
                                 &kInitTimeout, &kProbeTimeout, &kCommId,    &kDebug,
                                 &kDebugFile,   &kInterfaces,   &kP2pDisable};

}  // namespace setting

// The NCCL_ and GANGWAY_ variables that are set and are no setting, in order.
std::vector<std::string> ignored_variables();

}  // namespace gangway
