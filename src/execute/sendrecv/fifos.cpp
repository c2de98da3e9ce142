#include "execute/sendrecv/fifos.h"

#include <algorithm>
#include <set>

#include "execute/gpu/flag_raiser.h"

namespace gangway {
namespace {

// For two FIFOs in two directions.
constexpr std::size_t kCursorsPerPeer = std::size_t{4} * kMostFifoSlots;
// What a lane's threads have in flight at once.
constexpr std::uint64_t kLeastChunk = 32 * kKiB;
// Each chunk is a copy that the broker has to start, or a message on the network.
constexpr std::uint64_t kLeastProxiedChunk = 256 * kKiB;

constexpr std::size_t kCpuFifoSlots = 8;

Message message_for(const Transfer& transfer, std::size_t bytes, const FifoEnd& end) {
  const std::uint64_t spread = round_up(divide_up(bytes, end.slot_count), kKiB);
  const std::uint64_t chunk = std::max(spread, end.proxied ? kLeastProxiedChunk : kLeastChunk);
  return {transfer.buffer, bytes,
          static_cast<std::uint32_t>(std::min<std::uint64_t>(chunk, end.slot_bytes)),
          transfer.signature};
}

// `own` has the receives and then the sends.
Status add_local_copies(std::span<const Transfer> own, SendRecvBatch& batch) {
  const auto sends = static_cast<std::size_t>(std::ranges::count_if(own, &Transfer::sends));
  if (2 * sends != own.size()) {
    return fail(Code::kInvalidUsage,
                "rank {} sends to itself {} times in a group and receives {} times",
                own.front().peer, sends, own.size() - sends);
  }
  for (std::size_t index = 0; index < sends; ++index) {
    const Transfer& to = own[index];
    const Transfer& from = own[sends + index];
    if (to.signature != from.signature) {
      return fail(cause::kCallMismatch, "rank {}'s send to itself differs from its receive",
                  to.peer);
    }
    if (to.buffer != from.buffer) batch.copies.push_back({to.buffer, from.buffer, to.bytes});
  }
  return {};
}

}  // namespace

Result<Fifos> Fifos::create(int rank, const Selector& selector, const Gpu* gpu, bool take_turns) {
  Fifos fifos(rank, selector, gpu, take_turns);
  const int ranks = selector.ranks();
  if (gpu == nullptr) {
    fifos.cpu_cursors_.resize(ranks * kCursorsPerPeer);
  } else {
    GW_ASSIGN(fifos.gpu_cursors_, gpu->allocate_zeroed(ranks * kCursorsPerPeer * sizeof(Cursor)));
  }
  return fifos;
}

Status Fifos::add(int peer, const Link& link) {
  const ChannelView view = link.channel(Use::kFifo);
  Ends ends{.flush = view.signals.flush};
  GW_ASSIGN(ends.usual, open(peer, view, /*for_large=*/false));
  if (link.small_message_channel) {
    GW_ASSIGN(ends.large, open(peer, link.channel(Use::kLargeFifo), /*for_large=*/true));
  }
  // The wake flags lie among the signals for collectives, which a link made at first use lacks.
  if (take_turns_ && link.layout.main.collectives > 0) {
    add_wake_flags(link.channel(Use::kSmallCollectives), ends.usual);
  }
  ends_[peer] = ends;
  return {};
}

// Only where the CPU can raise them, since an abort must not depend on the GPU.
void Fifos::add_wake_flags(const ChannelView& view, std::array<FifoEnd, 2>& ends) {
  if (view.traits.proxied || view.signals.own_on_cpu == nullptr) return;
  wake_flags_.push_back(&view.signals.own_on_cpu->wake_flag);
  for (FifoEnd& end : ends) {
    end.own_wake_flag = &view.signals.own->wake_flag;
    end.peer_wake_flag = &view.signals.peers->wake_flag;
  }
}

void Fifos::abort() const {
  for (Signal* wake_flag : wake_flags_) write_word(&wake_flag->note, 1);
}

Result<std::array<FifoEnd, 2>> Fifos::open(int peer, const ChannelView& view, bool for_large) {
  const ChannelTraits& traits = view.traits;
  const Signals& signals = view.signals;
  const std::size_t bytes = view.slot_room();
  const std::size_t slots = gpu_ == nullptr
                                ? kCpuFifoSlots
                                : std::clamp(bytes / traits.fifo_slot_bytes,
                                             traits.least_fifo_slots, traits.most_fifo_slots);
  if (signals.progress != nullptr && std::ranges::count(proxies_, signals.progress) == 0) {
    proxies_.push_back(signals.progress);
  }
  auto* cursors =
      gpu_ != nullptr ? reinterpret_cast<Cursor*>(gpu_cursors_.get()) : cpu_cursors_.data();
  const bool alternates = gpu_ != nullptr && !traits.proxied;
  const std::size_t room = round_down(bytes / slots, kKiB);
  const std::size_t packet_bytes =
      alternates ? std::min<std::size_t>(round_down(room / 8, kKiB), kMostFifoPacketBytes) : 0;

  std::array<FifoEnd, 2> ends;
  for (const int sends : {0, 1}) {
    ends[sends] = {.own_rows = signals.own,
                   .peer_rows = signals.peers,
                   .slots = (sends != 0 ? view.outbox : view.inbox) + view.first_slot,
                   .cursors = cursors + peer * kCursorsPerPeer +
                              std::size_t{kMostFifoSlots} * ((for_large ? 2 : 0) + sends),
                   .slot_bytes = static_cast<std::uint32_t>(room - packet_bytes * kPacketExpansion),
                   .box_offset = static_cast<std::uint32_t>(view.proxy_offset + view.first_slot),
                   .packet_bytes = static_cast<std::uint16_t>(packet_bytes),
                   .peer = static_cast<std::uint16_t>(peer),
                   .slot_count = static_cast<std::uint8_t>(slots),
                   .sends = sends != 0,
                   .proxied = traits.proxied,
                   .alternates = alternates};
  }
  FlagRaiser raiser(gpu_);
  for (std::size_t row = 0; row < slots; ++row) {
    raiser.raise(signals, [&](SignalRow* rows) { return &rows[row].freed.value; });
  }
  GW_TRY(raiser.finish());
  return ends;
}

template <class Visit>
void Fifos::for_each_transfer(const Call& call, Visit visit) const {
  using Kind = Collective::Kind;
  const Collective& collective = call.collective;
  if (collective.count == 0 || !selector_.uses_fifos(collective)) return;
  const auto one = [&](int peer, bool sends, std::size_t share) {
    visit(peer, sends,
          (sends ? const_cast<std::byte*>(call.input) : call.output) + share * collective.bytes());
  };
  const auto with_all = [&](bool sends) {
    for (int peer = 0; peer < selector_.ranks(); ++peer) one(peer, sends, peer);
  };
  if (collective.kind == Kind::kAllToAll) {
    with_all(true);
    return with_all(false);
  }
  const bool sends = collective.kind == Kind::kSend || collective.kind == Kind::kGather;
  one(collective.is_pairwise() ? collective.peer : collective.root, sends, 0);
  if (collective.has_root() && collective.root == rank_) with_all(!sends);
}

std::vector<int> Fifos::unconnected_peers(std::span<const Call> calls) const {
  std::set<int> found;
  for (const Call& call : calls) {
    for_each_transfer(call, [&](int peer, bool /*sends*/, std::byte* /*buffer*/) {
      if (peer != rank_ && !ends_.contains(peer)) found.insert(peer);
    });
  }
  return {found.begin(), found.end()};
}

Status Fifos::lay_out(std::span<const Call> calls, SendRecvBatch& batch) {
  transfers_.clear();
  for (const Call& call : calls) {
    for_each_transfer(call, [&](int peer, bool sends, std::byte* buffer) {
      transfers_.push_back({peer, sends, buffer, call.collective.bytes(),
                            call.collective.signature(), transfers_.size()});
    });
  }
  batch.works.clear();
  batch.messages.clear();
  batch.copies.clear();
  batch.flushes.clear();
  batch.proxies = proxies_;
  const auto key_of = [](const Transfer& transfer) {
    return 2 * transfer.peer + (transfer.sends ? 1 : 0);
  };
  // A stable sort would allocate.
  std::ranges::sort(transfers_, {},
                    [&](const Transfer& each) { return std::pair(key_of(each), each.order); });
  for (std::span<const Transfer> rest = transfers_; !rest.empty();) {
    const bool own = rest[0].peer == rank_;
    const auto end = std::ranges::upper_bound(rest, key_of(rest[0]) | (own ? 1 : 0), {}, key_of);
    if (own) {
      GW_TRY(add_local_copies({rest.begin(), end}, batch));
    } else {
      add_works({rest.begin(), end}, batch);
    }
    rest = {end, rest.end()};
  }
  // Work items with a proxy are put side by side, so that they go to different lanes.
  std::partition(batch.works.begin(), batch.works.end(),
                 [](const FifoWork& work) { return work.end.proxied; });
  return {};
}

// A message for the large FIFO also passes the usual one, empty, so that one FIFO has them all in
// order and its tags show any mismatch.
void Fifos::add_works(std::span<const Transfer> transfers, SendRecvBatch& batch) const {
  const Ends& ends = ends_.at(transfers[0].peer);
  const std::size_t direction = transfers[0].sends ? 1 : 0;
  const auto add_work = [&](const FifoEnd& end, bool for_large) {
    const auto first = static_cast<std::uint32_t>(batch.messages.size());
    for (const Transfer& transfer : transfers) {
      const bool is_large = ends.large && transfer.bytes > kLargestSmallMessage;
      if (for_large && !is_large) continue;
      batch.messages.push_back(
          message_for(transfer, for_large == is_large ? transfer.bytes : 0, end));
    }
    const auto past_last = static_cast<std::uint32_t>(batch.messages.size());
    if (past_last > first) batch.works.push_back({end, first, past_last});
  };
  if (ends.flush != nullptr && transfers[0].sends) {
    batch.flushes.push_back({ends.flush, transfers[0].peer});
  }
  add_work(ends.usual[direction], false);
  if (ends.large) add_work((*ends.large)[direction], true);
}

}  // namespace gangway
