#include "execute/sendrecv/transfers.h"

namespace gangway {
namespace {

using Kind = Collective::Kind;

}  // namespace

void add_transfers(const Collective& collective, int rank, int ranks, const std::byte* input,
                   std::byte* output, std::vector<Transfer>& transfers) {
  const auto add = [&](int peer, bool sends, std::size_t share) {
    std::byte* buffer = sends ? const_cast<std::byte*>(input) : output;
    transfers.push_back({peer, sends, buffer + share * collective.bytes(), collective.bytes(),
                         collective.signature()});
  };
  const auto add_for_all = [&](bool sends) {
    for (int peer = 0; peer < ranks; ++peer) add(peer, sends, peer);
  };
  const Kind kind = collective.kind;
  if (kind == Kind::kAllToAll) {
    add_for_all(true);
    add_for_all(false);
    return;
  }
  const bool sends = kind == Kind::kSend || kind == Kind::kGather;
  add(collective.root, sends, 0);
  if (collective.has_root() && collective.root == rank) add_for_all(!sends);
}

}  // namespace gangway
