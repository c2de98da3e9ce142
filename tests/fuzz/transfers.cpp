#include "fuzz/transfers.h"

#include "transfer/responder.h"

namespace gangway::test {
namespace {

using transfer::MemoryKey;
using transfer::Piece;
using transfer::RegionInfo;
using transfer::Slots;

int feed_memory_key(std::string_view input) {
  std::array<char, MemoryKey::kPackedBytes> packed{};
  input.copy(packed.data(), packed.size());
  const auto key = MemoryKey::unpack(packed);
  if (!key) return 0;
  key->pack(packed);
  const MemoryKey again = MemoryKey::unpack(packed).value();
  insist(again.secret == key->secret && again.region == key->region, "it packs again");
  return 1;
}

std::vector<std::string> memory_key_seeds() {
  std::array<char, MemoryKey::kPackedBytes> packed{};
  MemoryKey{{{1}, {2}}, {3}, {4}, {{5}, 4000, {"192.0.2.1", "2001:db8::1"}}}.pack(packed);
  return {{packed.begin(), packed.end()}};
}

// By wider integers, which cannot wrap round.
void check_range(const RegionInfo& region, std::uint64_t start, std::uint64_t bytes) {
  __extension__ using Wide = unsigned __int128;
  const bool is_inside =
      start >= region.address && Wide(start) + bytes <= Wide(region.address) + region.bytes;
  insist(region.holds(start, bytes) == is_inside, "a range is inside its registration or refused");
}

int feed_transfer_request(std::string_view input) {
  const auto request = wire::decode<transfer::Request>(input);
  if (!request) return 0;
  ChannelView view{};
  view.bytes = kMiB;
  const std::vector<Slots> channels{Slots(view)};
  if (!bytes_in_slot(*request, channels)) return 0;
  insist(request->channel == 0 && request->slot < Slots::kCount, "a slot that exists");
  std::size_t used = 0;
  for (const Piece& piece : request->pieces) {
    used = Slots::place_after(used, piece.address) + piece.bytes;
    insist(used <= kMiB / Slots::kCount, "within the slot");
    check_range({kMiB, kMiB}, piece.address, piece.bytes);
  }
  return 1;
}

std::vector<std::string> transfer_request_seeds() {
  return {
      wire::encode(transfer::Request{.kind = transfer::Request::kWrite,
                                     .slot = 3,
                                     .pieces = {{{1}, kMiB + 3, 1000}, {{2}, 2 * kMiB - 8, 8}}})};
}

int feed_transfer_reply(std::string_view input) {
  const auto reply = wire::decode<transfer::Reply>(input);
  if (reply && reply->opened) check_range(*reply->opened, kMiB, reply->opened->offset);
  return reply || wire::decode<transfer::Hello>(input) ? 1 : 0;
}

std::vector<std::string> transfer_reply_seeds() {
  return {wire::encode(transfer::Reply{.kind = transfer::Reply::kOpened,
                                       .opened = RegionInfo{kMiB, kKiB, cuda::IpcHandle{}, 64}}),
          wire::encode(transfer::Reply{.kind = transfer::Reply::kDone, .refused = {0, 7}}),
          wire::encode(transfer::Hello{{}, "host:1", true, "no socket"})};
}

}  // namespace

std::vector<FuzzTarget> transfer_targets() {
  return {{"memory_key", feed_memory_key, memory_key_seeds},
          {"transfer_request", feed_transfer_request, transfer_request_seeds},
          {"transfer_reply", feed_transfer_reply, transfer_reply_seeds}};
}

}  // namespace gangway::test
