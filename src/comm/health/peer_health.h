#pragma once

#include <string>
#include <vector>

#include "route/proxy.h"

namespace gangway {

// What the health monitor knows of one other rank. Its clocks advance by the event loop's ticks, so
// they leave out any time for which this process was stopped.
class PeerHealth {
 public:
  // An error once the rank makes no more calls, and once nothing more can come from it.
  Status presence;
  Status reachability;
  Clock::duration unreachable_for{};

  Clock::duration awaited_for{};
  bool warned = false;
  bool owes_reply = false;
  Clock::duration unanswered_for{};
  std::string last_call = "unknown";

  void add_proxy(Proxy& proxy);
  void mark_absent(const Error& why);
  void abort_proxies();

  // `awaited` is the rank's word of the status that the executor writes.
  void tick(std::uint32_t* awaited, Clock::duration elapsed);
  Status check_proxies();
  // An error once the rank has been awaited for a while after the last of its data was delivered.
  Status check_presence(Clock::duration elapsed);
  // Call it when the rank has replied on its control connection, and so is running. An error if a
  // data connection is broken, or has carried nothing through `silence` of such replies.
  Status check_data_connections(int rank, std::chrono::milliseconds silence);

 private:
  struct WatchedProxy {
    Proxy* proxy;
    std::optional<Proxy::Connectivity> at_last_reply{};
    Clock::duration silent_for{};
    int silent_replies = 0;
  };

  void tell_proxies_if_left();

  std::vector<WatchedProxy> proxies_;
  Clock::duration overdue_for_{};
  Clock::duration since_reply_{};
};

// For a GPU to see what has been delivered, or a thread to read what has been sent.
inline constexpr std::chrono::milliseconds kTimeForLastData(500);

}  // namespace gangway
