#include "transfer/responder.h"

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace gangway::transfer {
namespace {

constexpr int kMostRequestsPerTurn = 16;
constexpr std::size_t kMostUnsentBytes = 4 * kMiB;

}  // namespace

Result<std::size_t> bytes_in_slot(const Request& request, std::span<const Slots> channels) {
  const bool is_known = request.kind == Request::kRead || request.kind == Request::kWrite;
  if (!is_known || request.channel >= channels.size() || request.slot >= Slots::kCount ||
      request.pieces.size() > kMostPieces) {
    return fail(Code::kRemote, "its request is malformed");
  }
  std::size_t used = 0;
  for (const Piece& piece : request.pieces)
    used = Slots::place_after(used, piece.address) + piece.bytes;
  if (used > channels[request.channel].slot_bytes()) {
    return fail(Code::kRemote, "its request of {} bytes overflows a slot", used);
  }
  return used;
}

pollfd Responder::watch() const {
  return is_closing_ ? Handler::watch() : peer_->connection.watch();
}

bool Responder::advance(bool is_ready) {
  if (!is_closing_) {
    const Result<bool> moved =
        (is_ready ? receive() : Status()).and_then([&] { return move_batches(); });
    if (moved) return *moved || is_ready;
    close(moved.error());
  }
  const auto has_ended = [&](const Batch& batch) {
    return service_.copier().has_ended(batch.ticket);
  };
  if (!std::ranges::all_of(batches_, has_ended)) return false;
  batches_.clear();
  service_.drop_aside(std::move(peer_));
  service_.drop_aside(std::move(admission_));
  return true;
}

void Responder::close(const Error& reason) {
  if (std::exchange(is_closing_, true)) return;
  log(Level::kInfo, text("no longer serving {}: {}", peer_->label, reason.detail));
}

void Responder::tick() {
  if (is_closing_) return;
  if (const Status alive = peer_->health(); !alive) return close(alive.error());
  std::erase_if(exported_, [&](const auto& entry) {
    if (!entry.second.expired()) return false;
    peer_->connection.send(Reply{.kind = Reply::kRevoked, .region = entry.first});
    return true;
  });
}

Status Responder::receive() {
  for (int count = 0; count < kMostRequestsPerTurn; ++count) {
    GW_ASSIGN(auto request, peer_->connection.advance<Request>());
    if (!request) break;
    if (peer_->connection.unsent_bytes() > kMostUnsentBytes) {
      return fail(Code::kRemote, "it reads no replies");
    }
    if (request->kind == Request::kOpen) {
      open(request->region);
      continue;
    }
    GW_ASSIGN(const std::size_t bytes, bytes_in_slot(*request, peer_->channels));
    if (batches_.size() == 2 * Slots::kCount * peer_->channels.size()) {
      return fail(Code::kRemote, "it has more requests open than there are slots");
    }
    batches_.push_back({std::move(*request), bytes});
  }
  return {};
}

void Responder::open(const RegionId& id) {
  const Registry::Held region = registry_.find(id);
  if (!region) return peer_->connection.send(Reply{.kind = Reply::kUnknown});
  RegionInfo told = *region;
  if (!peer_->can_map()) told = {region->address, region->bytes};
  if (told.handle) exported_.emplace(id, region);
  peer_->connection.send(Reply{.kind = Reply::kOpened, .opened = told});
}

Result<bool> Responder::move_batches() {
  Copier& copier = service_.copier();
  GW_TRY(Status(copier.status()));
  bool moved = false;
  while (!batches_.empty() && batches_.front().ticket != 0 &&
         copier.has_ended(batches_.front().ticket)) {
    Batch& batch = batches_.front();
    const Slots& slots = peer_->channels[batch.request.channel];
    if (batch.request.kind == Request::kRead) {
      slots.send(batch.request.slot, batch.bytes);
    } else {
      slots.release(batch.request.slot);
    }
    peer_->connection.send(Reply{.kind = Reply::kDone, .refused = std::move(batch.refused)});
    batches_.pop_front();
    moved = true;
  }
  for (Batch& batch : batches_) {
    if (batch.ticket != 0) continue;
    const Request& request = batch.request;
    const bool has_data = request.kind == Request::kRead ||
                          peer_->channels[request.channel].has_arrived(request.slot);
    if (!has_data || !copier.has_room()) break;
    GW_TRY(start(batch));
    moved = true;
  }
  return moved;
}

Status Responder::start(Batch& batch) {
  const Request& request = batch.request;
  const Slots& slots = peer_->channels[request.channel];
  std::vector<Copy> copies;
  copies.reserve(request.pieces.size());
  std::size_t used = 0;
  for (std::uint32_t index = 0; index < request.pieces.size(); ++index) {
    const Piece& piece = request.pieces[index];
    const std::size_t place = Slots::place_after(used, piece.address);
    used = place + piece.bytes;
    if (index == 0 || piece.region != request.pieces[index - 1].region) {
      batch.held.push_back(registry_.find(piece.region));
    }
    auto* const memory = std::bit_cast<std::byte*>(piece.address);
    if (!batch.held.back() || !batch.held.back()->holds(piece.address, piece.bytes)) {
      batch.refused.push_back(index);
    } else if (request.kind == Request::kRead) {
      copies.push_back({slots.outgoing(request.slot) + place, memory, piece.bytes});
    } else {
      copies.push_back({memory, slots.incoming(request.slot) + place, piece.bytes});
    }
  }
  GW_ASSIGN(batch.ticket, service_.copier().start(copies));
  return {};
}

}  // namespace gangway::transfer
