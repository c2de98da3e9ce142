#include "execute/cpu/executor.h"

#include <algorithm>

#include "execute/cpu/move.h"
#include "execute/cpu/signalling.h"
#include "execute/cpu/strands.h"
#include "execute/interpreter.h"

namespace gangway {
namespace {

constexpr std::uint32_t kCpuSlots = 4;
static_assert(kCpuSlots <= kMostSlotsPerRow);
constexpr std::size_t kOneShotBytes = 32 * kKiB;
constexpr auto kTimeBetweenChecks = std::chrono::milliseconds(20);
// A futex has one word, so the other pipes of an exchange are not heard during a sleep.
constexpr auto kLongestNap = std::chrono::milliseconds(1);

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Channels& channels, Board board, PeerCheck check_peer)
      : channels_(channels),
        layout_{.slots = kCpuSlots,
                .bulk_slot_bytes =
                    static_cast<std::uint32_t>((channels.inbox_bytes - kSignalBytes) / kCpuSlots)},
        crowded_(channels.neighbourhood.ranks() > usable_cores()),
        board_(board),
        check_peer_(std::move(check_peer)) {}

  Status run(const Task& task) override {
    for (const Call& call : task.calls) {
      if (needs_plan(call)) GW_TRY(run_plan(call));
    }
    for (const auto& [to, from, bytes] : task.exchange.copies) std::memmove(to, from, bytes);
    return run_flows(task.exchange);
  }

  Result<bool> finishes_by(Deadline /*deadline*/) override { return true; }
  void abort() override {}

  bool acquire(Traffic traffic) {
    const Ports& ports = channels_.ports;
    status_ = wait_for(traffic);
    for (unsigned rest = traffic.receives; rest != 0 && status_;) {
      const int port = take_port(rest);
      if (layout_.tag(signal_row(ports.inbox[port], 0), received_[port]) != tag_) {
        status_ = CpuPatience(board_, check_peer_).refuse(ports.rank[port]);
      }
      slots_.from[port] = layout_.slot(ports.inbox[port], Protocol::kBulk, 0, received_[port]);
    }
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      slots_.to[port] = layout_.slot(ports.outbox[port], Protocol::kBulk, 0, sent_[port]);
    }
    return status_.has_value();
  }

  void move(const Move& move) const { move_on_cpu(move, slots_, reduction_); }

  bool release(Traffic traffic) {
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      SignalRow& row = signal_row(channels_.ports.outbox[port], 0);
      layout_.tag(row, sent_[port]) = tag_;
      post(row.filled, ++sent_[port]);
    }
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      post(signal_row(channels_.ports.outbox[port], 0).freed, ++received_[port]);
    }
    return true;
  }

 private:
  struct Wait {
    Signal* signal;
    std::uint32_t wanted;
    int rank;
  };

  Status run_plan(const Call& call) {
    const Neighbourhood& neighbourhood = channels_.neighbourhood;
    const Plan plan = plan_for(call.collective, neighbourhood,
                               goal_for(call.collective, neighbourhood, kOneShotBytes));
    const Work work = work_of(call, neighbourhood, plan, {.slot_bytes = layout_.bulk_slot_bytes});
    reduction_ = work.reduction;
    tag_ = next_tag(tag_, work.signature);
    interpret(work, plan, 0, *this);
    return status_;
  }

  Status wait_for(Traffic traffic) {
    const Ports& ports = channels_.ports;
    std::array<Wait, std::size_t{2} * kMaxPorts> waits;
    std::size_t count = 0;
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      waits[count++] = {&signal_row(ports.inbox[port], 0).filled, received_[port] + 1,
                        ports.rank[port]};
    }
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      waits[count++] = {&signal_row(ports.inbox[port], 0).freed, layout_.freed_before(sent_[port]),
                        ports.rank[port]};
    }
    for (std::span rest(waits.data(), count); !rest.empty(); rest = rest.subspan(1)) {
      CpuPatience patience(board_, check_peer_);
      while (!await(*rest[0].signal, rest[0].wanted, crowded_, kTimeBetweenChecks)) {
        // A slow rank must not hide a dead one.
        GW_TRY(check_ranks(rest, patience, [](const Wait& wait) {
          return has_reached(read_flag(*wait.signal), wait.wanted) ? -1 : wait.rank;
        }));
      }
    }
    return {};
  }

  Status run_flows(const Exchange& exchange) {
    collect_strands(exchange.flows, exchange.messages.data(), strands_);
    CpuPatience patience(board_, check_peer_);
    while (!strands_.empty()) {
      bool moved = false;
      for (Strand& strand : strands_) {
        const Turn turn = take_turn(strand);
        if (turn == Turn::kMismatch) return patience.refuse(strand.peer());
        moved |= turn == Turn::kMoved;
      }
      std::erase_if(strands_, std::mem_fn(&Strand::done));
      // The earliest chunk is the likeliest to come next.
      const auto next = std::ranges::min_element(strands_, {}, &Strand::buffer);
      if (moved || await(next->own_flag(), 1, crowded_, kLongestNap)) {
        patience.note_progress();
      } else {
        GW_TRY(check_ranks(strands_, patience, [](const Strand& strand) {
          return read_flag(strand.own_flag()) != 0 ? -1 : strand.peer();
        }));
      }
    }
    return {};
  }

  // `awaited` gives the rank that one of the waits still needs, or -1.
  template <class Waits, class Awaited>
  static Status check_ranks(const Waits& waits, CpuPatience& patience, Awaited awaited) {
    std::vector<int> ranks;
    for (const auto& wait : waits) {
      const int rank = awaited(wait);
      if (rank >= 0 && std::ranges::count(ranks, rank) == 0) ranks.push_back(rank);
    }
    return patience.lasts_for(std::move(ranks));
  }

  const Channels channels_;
  const Layout layout_;
  const bool crowded_;
  const Board board_;
  const PeerCheck check_peer_;
  std::array<std::uint32_t, kMaxPorts> received_{};
  std::array<std::uint32_t, kMaxPorts> sent_{};
  std::uint32_t tag_ = 0;
  Slots slots_{};
  Reduction reduction_;
  Status status_;
  std::vector<Strand> strands_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(const Channels& channels, Board board,
                                            PeerCheck check_peer) {
  return std::make_unique<CpuExecutor>(channels, board, std::move(check_peer));
}

}  // namespace gangway
