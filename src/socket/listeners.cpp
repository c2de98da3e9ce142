#include "socket/listeners.h"

#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <set>

#include "base/fork.h"
#include "base/log.h"
#include "base/random.h"
#include "base/settings.h"
#include "socket/interfaces.h"

namespace gangway {
namespace {

bool same_directory(const Descriptor& a, const Descriptor& b) {
  struct stat first {};
  struct stat second {};
  return ::fstat(a.get(), &first) == 0 && ::fstat(b.get(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool has_broker_socket(const std::string& directory) {
  return ::access(text("{}/{}", directory, kBrokerSocketFile).c_str(), F_OK) == 0;
}

bool in_use(const Status& status) { return !status && status.error().native == EADDRINUSE; }

// For programs that exit without destroying their communicators. Guarded by the lock on forks.
struct OpenNames {
  std::set<SocketName> names;

  OpenNames() {
    std::atexit([] {
      const auto lock = hold_off_forks();
      for (const SocketName& name : of_this_process<OpenNames>().names) remove_socket_files(name);
    });
  }
};

}  // namespace

void remove_socket_files(const SocketName& name, bool only_if_abandoned) {
  for (const std::string& directory : meeting_directories()) {
    const auto address = file_address(directory, name);
    if (address && (!only_if_abandoned || is_abandoned(*address))) {
      ::unlinkat(address->directory.get(), address->file.c_str(), 0);
    }
  }
}

Result<Listeners> Listeners::open(const SocketName& name, std::uint16_t port,
                                  const std::string& only_host) {
  Listeners listeners;
  listeners.endpoint_.name = name;
  // Any one place may be closed to us: a container can have no network, or a read-only root.
  std::vector<std::string> failures;
  const auto tolerate = [&](const Status& status) -> Status {
    if (in_use(status)) return fail_errno(status.error().detail, EEXIST);
    if (status || status.error().code == Code::kExhausted) return status;
    failures.push_back(status.error().detail);
    return {};
  };

  GW_TRY(tolerate(listeners.listen_at(abstract_address(name))));
  for (const std::string& directory : meeting_directories()) {
    const Status status = listeners.listen_in(directory);
    GW_TRY(tolerate(status));
    // A broker's directory need not be writable.
    if (!status && directory == setting::kDirectory.value() && !has_broker_socket(directory)) {
      log(Level::kNotice, text("cannot make a socket in GANGWAY_DIR: {}", status.error().detail));
    }
  }
  GW_ASSIGN(const auto allowed, allowed_ports());
  const auto [first, last] = port == 0 && allowed ? *allowed : PortRange{port, port};
  // From a random one, so that the ranks of a machine do not all walk the same way.
  const unsigned start = std::bit_cast<std::uint16_t>(random_bytes<2>());
  const unsigned ports = last - first + 1U;
  Status tcp;
  for (unsigned tried = 0; tried < ports && (tried == 0 || in_use(tcp)); ++tried) {
    tcp = listeners.listen_on_tcp(static_cast<std::uint16_t>(first + (start + tried) % ports),
                                  only_host);
  }
  if (first != 0 && in_use(tcp)) {
    if (port != 0) return fail(cause::kPortInUse, "{}", tcp.error().detail);
    return fail(cause::kPortInUse, "all of GANGWAY_PORTS={}-{} are taken", first, last);
  }
  GW_TRY(tolerate(tcp));

  if (listeners.sockets_.empty()) {
    return fail(Code::kSystem, "cannot listen anywhere: {}", join(failures, "; "));
  }
  const auto lock = hold_off_forks();
  if (!listeners.files_.empty()) of_this_process<OpenNames>().names.insert(name);
  return listeners;
}

Listeners::~Listeners() {
  if (files_.empty()) return;
  const auto lock = hold_off_forks();
  of_this_process<OpenNames>().names.erase(endpoint_.name);
  for (const SocketAddress& file : files_) ::unlinkat(file.directory.get(), file.file.c_str(), 0);
}

Status Listeners::listen_at(const SocketAddress& address) {
  GW_ASSIGN(auto socket, open_socket(address.family()));
  const int off = 0;
  if (address.family() == AF_INET6) {
    ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  }
  GW_TRY(check_errno(::bind(socket.get(), address.get(), address.size), address.label));
  GW_TRY(check_errno(::listen(socket.get(), SOMAXCONN), address.label));
  sockets_.push_back(std::move(socket));
  return {};
}

Status Listeners::listen_in(const std::string& directory) {
  GW_ASSIGN(auto address, file_address(directory, endpoint_.name));
  if (std::ranges::any_of(files_, [&](const SocketAddress& other) {
        return same_directory(other.directory, address.directory);
      })) {
    return {};
  }
  Status status = listen_at(address);
  if (in_use(status) && is_abandoned(address)) {
    GW_TRY(check_errno(::unlinkat(address.directory.get(), address.file.c_str(), 0),
                       text("{}: removing a killed job's socket", directory)));
    status = listen_at(address);
  }
  GW_TRY(status);
  // Peers may run under any uid. The handshake, not the mode, keeps others out.
  ::fchmodat(address.directory.get(), address.file.c_str(), 0666, 0);
  files_.push_back(std::move(address));
  return {};
}

Status Listeners::listen_on_tcp(std::uint16_t port, const std::string& only_host) {
  const auto listen_on = [&](const std::string& host) -> Status {
    GW_ASSIGN(const auto addresses, tcp_addresses(host, port));
    return listen_at(addresses.front());
  };
  Status status = listen_on(only_host.empty() ? "::" : only_host);
  if (!status && !in_use(status) && only_host.empty()) status = listen_on("0.0.0.0");
  GW_TRY(status);

  sockaddr_in6 bound{};  // The port is at the same place in both families.
  socklen_t size = sizeof bound;
  GW_TRY(
      check_errno(::getsockname(sockets_.back().get(), reinterpret_cast<sockaddr*>(&bound), &size),
                  "getsockname"));
  endpoint_.port = ntohs(bound.sin6_port);
  endpoint_.hosts = own_hosts();
  static std::atomic<bool> warned = false;
  if (const std::string choice = setting::kInterfaces.value();
      endpoint_.hosts.empty() && !choice.empty() && !warned.exchange(true)) {
    log(Level::kNotice, text("NCCL_SOCKET_IFNAME={} matches no interface that is up and has an "
                             "address, so only Unix sockets are offered",
                             choice));
  }
  return {};
}

}  // namespace gangway
