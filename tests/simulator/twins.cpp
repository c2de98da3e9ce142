#include "simulator/twins.h"

#include <sys/file.h>

#include "execute/cpu/move.h"
#include "execute/fused/launch.h"
#include "execute/gpu/probe_launch.h"
#include "execute/interpreter.h"
#include "execute/stream/launch.h"
#include "simulator/address_space.h"

namespace gangway::simulator {
namespace {

std::uint32_t load(const std::uint32_t& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }
void store(std::uint32_t& word, std::uint32_t value) { std::atomic_ref(word).store(value); }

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

// Both protocols signal as bulk slots do, and so share one count.
struct FusedLane {
  int gpu;
  const FusedLaunch& launch;
  Protocol protocol;
  std::uint32_t lane;
  Slots slots{};
  bool in_bounds = true;

  std::uint32_t& received(int port) const { return launch.state->sequence[0][lane][port]; }
  std::uint32_t& sent(int port) const { return received(kMaxPorts + port); }
  SignalRow& own(int port) const { return signal_row(launch.ports.inbox[port], lane); }
  SignalRow& peers(int port) const { return signal_row(launch.ports.outbox[port], lane); }

  bool await(const Signal& signal, std::uint32_t wanted) const {
    const auto reached = [&] { return has_reached(load(signal.value), wanted); };
    wait_until([&] { return reached() || load(*launch.abort_flag) != 0; });
    return reached();
  }

  bool acquire(Traffic traffic) {
    const Layout& layout = launch.layout;
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      if (!await(own(port).filled, received(port) + 1)) return false;
      slots.from[port] = layout.slot(launch.ports.inbox[port], protocol, lane, received(port));
    }
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      if (!await(own(port).freed, layout.freed_before(sent(port)))) return false;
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
      store(peers(port).filled.value, ++sent(port));
    }
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      store(peers(port).freed.value, ++received(port));
    }
    return in_bounds;
  }
};

// A lane waits only for the same lane of its peers, so the lanes may run one after another.
template <Protocol kProtocol>
ResultCode run_fused(int gpu, const PlannedLaunch<kProtocol>& planned) {
  const FusedLaunch& launch = planned.common;
  for (std::uint32_t lane = 0; lane < launch.work.cut.lanes && launch.state->abandoned == 0;
       ++lane) {
    const Plan& plan = planned.plan_of(lane);
    const auto* table = reinterpret_cast<const std::byte*>(plan.place_of_part);
    if (table != nullptr && !can_reach(gpu, table, plan.parts * sizeof(std::uint16_t))) {
      return kErrorIllegalAddress;
    }
    FusedLane runner{gpu, launch, kProtocol, lane};
    if (!interpret(launch.work, plan, lane, runner)) launch.state->abandoned = 1;
    if (!runner.in_bounds) return kErrorIllegalAddress;
  }
  return kSuccess;
}

ResultCode run_stream_phase(int gpu, const StreamLaunch& launch) {
  if (load(launch.state->aborted) != 0) return kSuccess;
  for (const Move& move : std::span(launch.moves).first(launch.move_count)) {
    if (!checked_move(gpu, move, launch.slots, launch.reduction)) return kErrorIllegalAddress;
  }
  for (const Handover& handover : std::span(launch.handovers).first(launch.handover_count)) {
    store(*handover.lower, 0);
    store(*handover.raise, handover.value);
  }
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
  store(*hold.started, 1);
  wait_until([&] { return load(*hold.stop) != 0; });
  return kSuccess;
}

template <class Argument, ResultCode (*kRun)(int, const Argument&)>
Queue::Operation bind_twin(int gpu, const void* argument) {
  return [gpu, copy = *static_cast<const Argument*>(argument)] { return kRun(gpu, copy); };
}

constexpr std::array kTwins{
    Twin{"gangway_fused_bulk", bind_twin<PlannedLaunch<Protocol::kBulk>, run_fused>},
    Twin{"gangway_fused_packets", bind_twin<PlannedLaunch<Protocol::kPackets>, run_fused>},
    Twin{"gangway_stream_phase", bind_twin<StreamLaunch, run_stream_phase>},
    Twin{"gangway_copy", bind_twin<GpuCopy, run_copy>},
    Twin{"gangway_hold", bind_twin<GpuHold, run_hold>}};

}  // namespace

const Twin* find_twin(std::string_view name) {
  const auto* found = std::ranges::find(kTwins, name, &Twin::name);
  return found == kTwins.end() ? nullptr : found;
}

}  // namespace gangway::simulator
