#include "route/net/listener_filter.h"

#include <netinet/in.h>

#include "socket/endpoint.h"
#include "support/expect.h"

namespace gangway::test {
namespace {

TEST(ListenerFilter, LetsInOnlyThoseThatAreAdmittedAndOnlyThen) {
  const std::set<int> before = net::ListenerFilter::listeners();
  const Descriptor listener = must(open_socket(AF_INET));
  const auto bind_to = [](const Descriptor& socket, const char* host) {
    const auto addresses = must(tcp_addresses(host, 0));
    must(check_errno(::bind(socket.get(), addresses[0].get(), addresses[0].size), "bind"));
  };
  bind_to(listener, "127.0.0.1");
  must(check_errno(::listen(listener.get(), 8), "listen"));
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  const auto gets_in = [&](const char* from) {
    const Descriptor caller = must(open_socket(AF_INET));
    bind_to(caller, from);
    std::ignore = ::connect(caller.get(), reinterpret_cast<sockaddr*>(&bound), size);
    return poll_until(pollfd{caller.get(), POLLOUT, 0}, after(std::chrono::milliseconds(100)));
  };

  net::ListenerFilter filter;
  EXPECT_EQ(cause_of(filter.guard(before, {})), "ucx-failed");
  must(filter.guard(before, std::as_bytes(std::span(&bound, 1))));
  EXPECT_FALSE(gets_in("127.0.0.2"));
  const std::vector<std::string> peer{"::1", "127.0.0.9", "127.0.0.2"};
  must(filter.admit(peer));
  EXPECT_TRUE(gets_in("127.0.0.2"));
  EXPECT_FALSE(gets_in("127.0.0.3"));
  must(filter.stop_admitting(peer));
  EXPECT_FALSE(gets_in("127.0.0.2"));
}

}  // namespace
}  // namespace gangway::test
