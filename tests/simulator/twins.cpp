#include "simulator/twins.h"

#include <sys/file.h>

#include "execute/cpu/move.h"
#include "execute/cpu/strands.h"
#include "execute/exchange/launch.h"
#include "execute/gpu/probe_launch.h"
#include "execute/interpreter.h"
#include "execute/stream/launch.h"
#include "simulator/address_space.h"

namespace gangway::simulator {
namespace {

bool is_aborted(Board board) { return read_word(board.aborted()) != 0; }

void show_wait(Board board, int rank) {
  if (read_word(board.awaited(rank)) == Board::kNone) {
    write_word(board.awaited(rank), Board::kBegun);
  }
}

// Always false, once the program has aborted.
bool refuse(Board board, int rank) {
  write_word(board.mismatch(), rank + 1);
  wait_until([&] { return is_aborted(board); });
  return false;
}

bool checked_move(int gpu, const Move& move, const Slots& slots, const Reduction& reduction) {
  for (unsigned rest = move.sources; rest != 0;) {
    if (!can_reach(gpu, move.source(slots, take_port(rest)), move.bytes)) return false;
  }
  for (unsigned rest = move.destinations; rest != 0;) {
    if (!note_write(gpu, move.destination(slots, take_port(rest)), move.bytes)) return false;
  }
  move_on_cpu(move, slots, reduction);
  return true;
}

// Both protocols signal as bulk slots do, packets in the rows that no lane uses.
struct FusedLane {
  int gpu;
  const FusedLaunch& launch;
  Protocol protocol;
  std::uint32_t lane;
  std::uint32_t tag;
  Slots slots{};
  bool in_bounds = true;

  Board board() const { return launch.oversight.board; }
  std::size_t kind() const { return static_cast<std::size_t>(protocol); }
  std::uint32_t& received(int port) const { return launch.state->sequence[kind()][lane][port]; }
  std::uint32_t& sent(int port) const { return received(kMaxPorts + port); }
  SignalRow& own(int port) const { return row_in(launch.ports.inbox[port]); }
  SignalRow& peers(int port) const { return row_in(launch.ports.outbox[port]); }
  SignalRow& row_in(std::byte* box) const {
    return signal_row(box, static_cast<std::uint32_t>(lane + kMaxLanes / 2 * kind()));
  }

  bool await(int port, const Signal& signal, std::uint32_t wanted) const {
    const auto reached = [&] { return has_reached(read_flag(signal), wanted); };
    wait_until([&] {
      show_wait(board(), launch.ports.rank[port]);
      return reached() || is_aborted(board());
    });
    write_word(board().awaited(launch.ports.rank[port]), Board::kNone);
    return reached();
  }

  bool acquire(Traffic traffic) {
    const Layout& layout = launch.layout;
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      if (!await(port, own(port).filled, received(port) + 1)) return false;
      if (layout.tag(own(port), received(port)) != tag) {
        return refuse(board(), launch.ports.rank[port]);
      }
      slots.from[port] = layout.slot(launch.ports.inbox[port], protocol, lane, received(port));
    }
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      if (!await(port, own(port).freed, layout.freed_before(sent(port)))) return false;
      layout.tag(peers(port), sent(port)) = tag;
      slots.to[port] = layout.slot(launch.ports.outbox[port], protocol, lane, sent(port));
    }
    return true;
  }

  void move(const Move& move) {
    in_bounds &= checked_move(gpu, move, slots, launch.work.reduction);
  }

  bool release(Traffic traffic) const {
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      write_flag(peers(port).filled, ++sent(port));
    }
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      write_flag(peers(port).freed, ++received(port));
    }
    return in_bounds;
  }
};

// A lane waits only for the same lane of its peers, so the lanes may run one after another.
template <Protocol kProtocol>
ResultCode run_fused(int gpu, const PlannedLaunch<kProtocol>& planned) {
  const FusedLaunch& launch = planned.common;
  SharedState& shared = *launch.oversight.state;
  for (std::uint32_t lane = 0; lane < launch.work.cut.lanes && shared.abandoned == 0; ++lane) {
    const Plan& plan = planned.plan_of(lane);
    const auto* table = reinterpret_cast<const std::byte*>(plan.place_of_part);
    if (table != nullptr && !can_reach(gpu, table, plan.parts * sizeof(std::uint16_t))) {
      return kErrorIllegalAddress;
    }
    std::uint32_t& tag = launch.oversight.tag(lane);
    tag = next_tag(tag, launch.work.signature);
    FusedLane runner{gpu, launch, kProtocol, lane, tag};
    if (!interpret(launch.work, plan, lane, runner)) shared.abandoned = 1;
    if (!runner.in_bounds) return kErrorIllegalAddress;
  }
  return kSuccess;
}

// False if it has to give up.
bool exchange_greetings(const HopLaunch& launch, std::uint32_t block, std::uint32_t turn) {
  const Board board = launch.oversight.board;
  std::uint32_t& tag = launch.oversight.tag(block);
  tag = next_tag(tag, launch.signature);
  for (unsigned rest = launch.peers; rest != 0;) {
    write_word(greeting_in(launch.ports.outbox[take_port(rest)], block, turn), greeting_for(tag));
  }
  bool agree = true;
  unsigned missing = launch.peers;
  wait_until([&] {
    for (unsigned rest = missing; rest != 0 && agree;) {
      const int port = take_port(rest);
      const int rank = launch.ports.rank[port];
      std::uint32_t* greeting = greeting_in(launch.ports.inbox[port], block, turn);
      show_wait(board, rank);
      if (read_word(greeting) == 0) continue;
      write_word(board.awaited(rank), Board::kNone);
      agree = read_word(greeting) == greeting_for(tag) || refuse(board, rank);
      write_word(greeting, 0);
      missing &= ~port_bit(port);
    }
    return missing == 0 || is_aborted(board);
  });
  return agree && missing == 0;
}

// The data is plain, and the greetings follow it.
ResultCode run_hop(int gpu, const HopLaunch& launch) {
  std::uint32_t& abandoned = launch.oversight.state->abandoned;
  for (std::uint32_t block = 0; block < launch.blocks && abandoned == 0; ++block) {
    const std::uint32_t turn = launch.state->turns[block];
    launch.state->turns[block] ^= 1;
    Slots slots{};
    for (unsigned rest = launch.peers; rest != 0;) {
      const int port = take_port(rest);
      slots.from[port] = launch.slot(launch.ports.inbox[port], block, turn);
      slots.to[port] = launch.slot(launch.ports.outbox[port], block, turn);
    }
    const auto move_all = [&](std::uint32_t first, std::uint32_t end) {
      for (std::uint32_t index = first; index < end; ++index) {
        const Move move = launch.move_of(index, block);
        if (move.bytes > 0 && !checked_move(gpu, move, slots, launch.reduction)) return false;
      }
      return true;
    };
    if (!move_all(0, launch.first_arrival)) return kErrorIllegalAddress;
    if (!exchange_greetings(launch, block, turn)) {
      abandoned = 1;
    } else if (!move_all(launch.first_arrival, launch.move_count)) {
      return kErrorIllegalAddress;
    }
  }
  return kSuccess;
}

ResultCode run_stream_phase(int gpu, const StreamLaunch& launch) {
  const auto [shared, board, history] = launch.oversight;
  const auto handovers = std::span(launch.handovers).first(launch.handover_count);
  const std::uint32_t tag = launch.tag();
  Slots slots{};
  for (const Handover& handover : handovers) {
    const std::uint32_t slot = handover.next_slot();
    launch.place(handover, slot, slots);
    if (!is_aborted(board) && !handover.sends && read_word(handover.tag + slot) != tag) {
      refuse(board, handover.rank);
    }
  }
  if (is_aborted(board)) {
    shared->abandoned = 1;
    return kSuccess;
  }
  for (const Move& move : std::span(launch.moves).first(launch.move_count)) {
    if (!checked_move(gpu, move, slots, launch.reduction)) return kErrorIllegalAddress;
  }
  shared->tags[history][0] = tag;
  for (const Handover& handover : handovers) {
    const std::uint32_t slot = handover.next_slot();
    if (handover.turn != nullptr) *handover.turn = slot ^ 1;
    write_word(handover.lower + slot, 0);
    if (handover.sends) write_word(handover.tag + slot, tag);
    write_word(handover.raise + slot, handover.value);
  }
  return kSuccess;
}

// Packets go as bulk data does. Ends where it would have to wait, unless it `polls`.
ResultCode run_strands(int gpu, const Oversight& oversight, std::span<Strand> strands, bool polls) {
  SharedState* shared = oversight.state;
  const Board board = oversight.board;
  const auto all_done = [&] { return std::ranges::all_of(strands, &Strand::done); };
  bool in_bounds = true;
  const auto move_any = [&] {
    bool moved = false;
    for (Strand& strand : strands) {
      if (strand.done()) continue;
      const int peer = strand.peer();
      if (!strand.is_ready(read_flag(strand.own_flag()))) {
        show_wait(board, peer);
        continue;
      }
      in_bounds = (strand.sends() ? note_write : can_reach)(gpu, strand.slot(), strand.bytes()) &&
                  can_reach(gpu, strand.buffer(), strand.bytes());
      if (!in_bounds) return true;
      if (take_turn(strand) == Turn::kMismatch) return refuse(board, peer);
      write_word(board.awaited(peer), Board::kNone);
      moved = true;
    }
    return moved;
  };
  while (!all_done() && in_bounds && shared->abandoned == 0) {
    if (!polls) {
      if (move_any()) continue;
      break;
    }
    wait_until([&] { return move_any() || (shared->abandoned = is_aborted(board) ? 1 : 0) != 0; });
  }
  return in_bounds ? kSuccess : kErrorIllegalAddress;
}

ResultCode run_exchange(int gpu, const ExchangeLaunch& launch) {
  if (launch.flow_count * launch.stride > launch.lanes * kLaneThreads) return kErrorInvalidValue;
  std::vector<Strand> strands(std::size_t{launch.flow_count} * launch.stride);
  for (std::uint32_t index = 0; index < strands.size(); ++index) {
    if (launch.has_strand(index)) strands[index] = launch.strand(index);
  }
  const Pass& pass = launch.pass;
  const ResultCode result = run_strands(gpu, launch.oversight, strands, pass.bell == nullptr);
  if (pass.bell == nullptr) return result;
  if (strands.size() > std::size(pass.state->bookmarks)) return kErrorIllegalAddress;
  std::ranges::transform(strands, pass.state->bookmarks, &Strand::bookmark);
  if (std::ranges::all_of(strands, &Strand::done)) write_flag(*pass.bell, 1);
  return result;
}

ResultCode run_postcards(int gpu, const PostcardLaunch& launch) {
  // A kernel that gave up has left the cursors at odds.
  if (launch.oversight.state->abandoned != 0) return kSuccess;
  std::vector<Strand> strands;
  collect_strands({launch.flows, launch.flow_count}, launch.messages, strands);
  if (strands.size() != launch.flow_count || !std::ranges::all_of(strands, &Strand::in_packets))
    return kErrorInvalidValue;
  return run_strands(gpu, launch.oversight, strands, /*polls=*/true);
}

ResultCode run_stash(int gpu, const StashLaunch& launch) {
  if (!can_reach(gpu, launch.to->bytes.data(), sizeof launch.piece)) return kErrorIllegalAddress;
  *launch.to = launch.piece;
  return kSuccess;
}

ResultCode run_copy(int gpu, const GpuCopy& copy) {
  if (!can_reach(gpu, copy.from, copy.bytes) || !can_reach(gpu, copy.to, copy.bytes)) {
    return kErrorIllegalAddress;
  }
  return transfer(gpu, copy.to, copy.from, copy.bytes);
}

ResultCode run_hold(int gpu, const GpuHold& hold) {
  const Descriptor running = open_state(text("kernels-{}", gpu));
  ::flock(running.get(), LOCK_SH);
  write_word(hold.started, 1);
  wait_until([&] { return read_word(hold.stop) != 0; });
  return kSuccess;
}

template <class Argument, ResultCode (*kRun)(int, const Argument&)>
Queue::Operation bind_twin(int gpu, const void* argument) {
  return [gpu, copy = *static_cast<const Argument*>(argument)] { return kRun(gpu, copy); };
}

constexpr std::array kTwins{
    Twin{"gangway_fused_bulk", bind_twin<PlannedLaunch<Protocol::kBulk>, run_fused>},
    Twin{"gangway_fused_packets", bind_twin<PlannedLaunch<Protocol::kPackets>, run_fused>},
    Twin{"gangway_hop", bind_twin<HopLaunch, run_hop>},
    Twin{"gangway_stream_phase", bind_twin<StreamLaunch, run_stream_phase>},
    Twin{"gangway_exchange", bind_twin<ExchangeLaunch, run_exchange>},
    Twin{"gangway_postcard", bind_twin<PostcardLaunch, run_postcards>},
    Twin{"gangway_stash", bind_twin<StashLaunch, run_stash>},
    Twin{"gangway_copy", bind_twin<GpuCopy, run_copy>},
    Twin{"gangway_hold", bind_twin<GpuHold, run_hold>}};

}  // namespace

const Twin* find_twin(std::string_view name) {
  const auto* found = std::ranges::find(kTwins, name, &Twin::name);
  return found == kTwins.end() ? nullptr : found;
}

}  // namespace gangway::simulator
