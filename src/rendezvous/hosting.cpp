#include "rendezvous/hosting.h"

#include <algorithm>

#include "base/fork.h"
#include "base/log.h"
#include "base/random.h"
#include "base/settings.h"
#include "base/thread.h"
#include "rendezvous/root.h"

namespace gangway {
namespace {

// How long a failed init keeps its root, for ranks that start a little later.
constexpr auto kLingering = std::chrono::seconds(2);

struct HostedRoot {
  Bell stop;
  Bell finished;
  std::unique_ptr<Root> root{};
  std::jthread thread{};

  ~HostedRoot() { stop.ring(); }
};

class Hosting {
 public:
  Status start(Listeners listeners, const Key& key) {
    const SocketName name = listeners.endpoint().name;
    GW_ASSIGN(auto stop, Bell::create());
    GW_ASSIGN(auto finished, Bell::create());
    GW_ASSIGN(auto acceptor, Acceptor::start(std::move(listeners), key));
    // NOLINTNEXTLINE(modernize-make-unique): before Clang 16 it cannot make an aggregate.
    std::unique_ptr<HostedRoot> hosted(new HostedRoot{std::move(stop), std::move(finished)});
    hosted->root = std::make_unique<Root>(std::move(acceptor), hosted->stop);
    GW_ASSIGN(hosted->thread, start_thread("gangway-root", [&self = *hosted] {
                std::exchange(self.root, nullptr)->serve();
                self.finished.ring();
              }));

    const std::lock_guard lock(mutex_);
    std::erase_if(roots_, [](const auto& entry) {
      return poll_until(entry.second->finished.watch(), Clock::now());
    });
    roots_[name] = std::move(hosted);
    return {};
  }

  bool has(const SocketName& name) {
    const std::lock_guard lock(mutex_);
    return roots_.contains(name);
  }

  std::unique_ptr<HostedRoot> take(const SocketName& name) {
    const std::lock_guard lock(mutex_);
    auto entry = roots_.extract(name);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<SocketName, std::unique_ptr<HostedRoot>> roots_;
};

Hosting& hosting() { return of_this_process<Hosting>(); }

// A job that names a loopback address does not mean to be reached from outside.
std::string loopback_host(const Endpoint& root) {
  const std::string host = root.hosts.empty() ? "" : root.hosts.front();
  if (host == "localhost") return "127.0.0.1";
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "::1" || (numeric && host.starts_with("127.")) ? host : "";
}

}  // namespace

Result<UniqueId> make_fresh_id() {
  GW_ASSIGN(auto listeners, Listeners::open(random_bytes<sizeof(SocketName)>()));
  UniqueId id{random_bytes<sizeof(Key)>(), listeners.endpoint()};
  GW_TRY(hosting().start(std::move(listeners), id.key));
  return id;
}

Result<UniqueId> make_unique_id() {
  const std::string address = setting::kCommId.value();
  if (address.empty()) return make_fresh_id();
  return UniqueId::from_address(address, setting::kSecret.value());
}

Status host_preset_root(const UniqueId& id) {
  auto listeners = Listeners::open(id.root.name, id.root.port, loopback_host(id.root));
  // Joining the other root gets the doubled rank named, on every rank.
  if (!listeners && listeners.error().native == EEXIST) return {};
  if (!listeners) return fail(listeners.error());
  if (setting::kSecret.value().empty()) {
    log(Level::kNotice,
        "GANGWAY_SECRET is not set: anyone who can reach the rendezvous can join this job");
  }
  return hosting().start(std::move(*listeners), id.key);
}

bool hosts_root(const UniqueId& id) { return hosting().has(id.root.name); }

void dismiss_root(const UniqueId& id) { hosting().take(id.root.name); }

void retire_root(const UniqueId& id) {
  if (const auto hosted = hosting().take(id.root.name)) {
    poll_until(hosted->finished.watch(), after(kLingering));
  }
}

}  // namespace gangway
