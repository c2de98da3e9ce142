#pragma once

#include <deque>

#include "transfer/peer_link.h"
#include "transfer/registry.h"
#include "transfer/service.h"

namespace gangway::transfer {

// The owner's end of a connection. It gathers and scatters for one initiator, and checks every
// piece against the registry just before it does. The agent makes one for each peer that has
// connected.
class Responder final : public Service::Handler {
 public:
  // `admission` is held for as long as the link is.
  Responder(Service& service, const Registry& registry, std::unique_ptr<PeerLink> peer,
            std::shared_ptr<void> admission)
      : service_(service),
        registry_(registry),
        peer_(std::move(peer)),
        admission_(std::move(admission)) {}

  pollfd watch() const override;
  bool advance(bool is_ready) override;
  void tick() override;
  bool needs_polling() const override { return !batches_.empty(); }
  void close(const Error& reason) override;
  bool is_over() const override { return peer_ == nullptr; }

 private:
  // One slot's worth of reads or writes.
  struct Batch {
    Request request;
    std::size_t bytes;
    Copier::Ticket ticket = 0;
    std::vector<Registry::Held> held{};
    std::vector<std::uint32_t> refused{};
  };

  Status receive();
  void open(const RegionId& id);
  Result<bool> move_batches();
  Status start(Batch& batch);

  Service& service_;
  const Registry& registry_;
  std::unique_ptr<PeerLink> peer_;
  std::shared_ptr<void> admission_;
  bool is_closing_ = false;
  std::deque<Batch> batches_;
  std::map<RegionId, std::weak_ptr<const RegionInfo>> exported_;  // Whose handles the peer has.
};

// The bytes of its slot that a read or a write takes. An error if it does not fit the channels.
Result<std::size_t> bytes_in_slot(const Request& request, std::span<const Slots> channels);

}  // namespace gangway::transfer
