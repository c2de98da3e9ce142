#pragma once

#include "base/fork.h"
#include "base/random.h"
#include "socket/acceptor.h"
#include "transfer/initiator.h"
#include "transfer/registry.h"

namespace gangway::transfer {

// All that a process has for transfers in one CUDA context: the service thread, the registry, the
// sockets at which peers call, and its connections to owners. The first registration or attachment
// makes it, and it lasts as long as the process. With no peers it holds no GPU memory.
class Agent : Immovable {
 public:
  static constexpr int kMostPeersServed = 256;

  static Result<Agent*> of(const cuda::Context& context);
  // For a caller that has no buffer yet to tell the GPU by.
  static Result<Agent*> of_this_thread();

  Agent(Gpu gpu, Identity identity, PeerSettings settings)
      : gpu_(std::move(gpu)), identity_(std::move(identity)), settings_(std::move(settings)) {}

  const Gpu& gpu() const { return gpu_; }
  Registry& registry() { return registry_; }
  // Whether this is a forked child, which has none of its threads.
  bool is_inherited() const { return generation_ != fork_generation(); }
  MemoryKey key_of(const RegionId& region) const;

  struct Attached {
    std::shared_ptr<Initiator> initiator;
    std::shared_ptr<RemoteRegion> region;
  };
  Result<Attached> attach(const MemoryKey& key);

 private:
  // What is known of one owner. Its mutex is held while connecting, so that threads share the
  // result.
  struct Owner {
    std::mutex mutex;
    std::weak_ptr<Initiator> initiator;
    std::optional<Error> failure;
    Deadline failed_at;
    const Route* announced = nullptr;
  };

  Status start();
  LocalEnd local_end() const { return {gpu_, identity_, service_->liveness()}; }
  void admit(std::function<Result<Connection>()> prove);
  std::shared_ptr<Owner> owner_of(const MemoryKey& key);
  Result<std::shared_ptr<Initiator>> connect(const MemoryKey& key, Owner& owner);

  const Gpu gpu_;
  const Identity identity_;
  const PeerSettings settings_;
  const unsigned generation_ = fork_generation();
  const Key secret_ = random_bytes<sizeof(Key)>();
  std::chrono::milliseconds timeout_ = kForever;
  Registry registry_;
  std::shared_ptr<Acceptor> acceptor_;
  std::unique_ptr<Service> service_;
  std::shared_ptr<Mappings> mappings_;
  // Each peer that is served, or is about to be, holds a copy.
  const std::shared_ptr<void> admission_ = std::make_shared<char>();
  std::mutex mutex_;
  std::map<std::pair<SocketName, Key>, std::shared_ptr<Owner>> owners_;
};

}  // namespace gangway::transfer
