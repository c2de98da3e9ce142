#include "execute/stream/launcher.h"

#include <algorithm>
#include <vector>

#include "execute/interpreter.h"
#include "execute/stream/launch.h"

// A graph freezes the values and addresses of stream operations, so nothing here counts: each slot
// has flags of its own, in the signal row of its number, and every call starts at slot 0.
//
// The stream waits on all 64 bits of a signal. Abort raises the upper half, `reader_note`, which no
// call ever lowers, and so passes every wait that is queued.

namespace gangway {
namespace {

// Few and large: each time a rank runs out of slots the GPU changes process, for about 150 µs.
constexpr std::uint32_t kStreamSlots = 2;
// While the broker copies one lane's slot, the GPU works on the other's.
constexpr std::uint32_t kLeastRelayLanes = 2;
constexpr std::uint32_t kLeastBytesPerLane = 2 * kMiB;
constexpr std::uint32_t kBytesPerBlock = 32 * kKiB;
static_assert(kMaxRings <= kMaxRelayLanes);

cuda::MemoryOperation wait_for(Signal& signal) {
  return {.operation = cuda::kOperationWait64,
          .address = reinterpret_cast<cuda::Address>(&signal),
          .value = 1,
          .flags = cuda::kWaitAtLeast};
}

cuda::MemoryOperation raise(std::uint32_t& word) {
  return {.operation = cuda::kOperationWrite32,
          .address = reinterpret_cast<cuda::Address>(&word),
          .value = 1};
}

// The slots of one port. On a relay the two of a lane are one in each rank's GPU.
struct PortSlots {
  SignalRow* own_rows = nullptr;
  SignalRow* peer_rows = nullptr;
  std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::uint32_t per_lane = 0;

  static PortSlots of(const Channels& channels, int port) {
    std::byte* inbox = channels.ports.inbox[port];
    std::byte* outbox = channels.ports.outbox[port];
    if (Doorbells* doorbells = channels.doorbells[port]) {
      return {doorbells->for_rank.data(), doorbells->for_broker.data(), inbox, outbox, 1};
    }
    if (inbox == nullptr) return {};
    return {&signal_row(inbox, 0), &signal_row(outbox, 0), inbox + kSignalBytes,
            outbox + kSignalBytes, kStreamSlots};
  }
};

struct StreamLayout {
  std::uint32_t lanes;
  std::uint32_t slot_bytes;
  std::uint32_t most_blocks;
  std::array<PortSlots, kMaxPorts> ports{};

  StreamLayout(const Channels& channels, std::uint32_t blocks)
      : lanes(std::max<std::uint32_t>(channels.neighbourhood.rings(),
                                      channels.medium == Medium::kRelay ? kLeastRelayLanes : 1)),
        slot_bytes(static_cast<std::uint32_t>(
            round_down((channels.inbox_bytes - kSignalBytes) / kStreamSlots / lanes, 4 * kKiB))),
        most_blocks(blocks) {
    for (int port = 0; port < kMaxPorts; ++port) ports[port] = PortSlots::of(channels, port);
  }
};

// The interpreter's machine. It runs on the host, and enqueues what the GPU is to do.
class PhaseWriter {
 public:
  PhaseWriter(const Gpu& gpu, const StreamLayout& layout, const StreamLaunch& blank,
              cuda::StreamHandle stream)
      : gpu_(gpu), layout_(layout), stream_(stream), launch_(blank) {}

  const Status& status() const { return status_; }
  void turn_to(std::uint32_t lane) { lane_ = lane; }

  bool acquire(Traffic traffic) {
    std::array<cuda::MemoryOperation, std::size_t{2} * kMaxPorts> waits;
    launch_.move_count = launch_.handover_count = largest_move_ = 0;
    const auto take = [&](Signal& ours, Signal& theirs) {
      waits[launch_.handover_count] = wait_for(ours);
      launch_.handovers[launch_.handover_count++] = {&ours.value, &theirs.value, 1};
    };
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      const PortSlots& slots = layout_.ports[port];
      const std::size_t slot = next_slot(slots, sent_[lane_][port]);
      take(slots.own_rows[slot].freed, slots.peer_rows[slot].filled);
      launch_.slots.to[port] = slots.to + slot * layout_.slot_bytes;
    }
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      const PortSlots& slots = layout_.ports[port];
      const std::size_t slot = next_slot(slots, received_[lane_][port]);
      take(slots.own_rows[slot].filled, slots.peer_rows[slot].freed);
      launch_.slots.from[port] = slots.from + slot * layout_.slot_bytes;
    }
    if (launch_.handover_count > 0) {
      status_ = GW_CUDA(cuStreamBatchMemOp, stream_, launch_.handover_count, waits.data(), 0);
    }
    return status_.has_value();
  }

  void move(const Move& move) {
    launch_.moves[launch_.move_count++] = move;
    largest_move_ = std::max(largest_move_, move.bytes);
  }

  bool release(Traffic traffic) {
    Handover* handover = launch_.handovers.data();  // Those of the sends come first.
    for (unsigned rest = traffic.sends; rest != 0; ++handover) {
      const int port = take_port(rest);
      if (layout_.ports[port].per_lane == 1) handover->value = written_to(port).pack();
    }
    const std::uint32_t blocks =
        std::clamp(largest_move_ / kBytesPerBlock, 1U, layout_.most_blocks);
    status_ = gpu_.launch(Kernel::kStreamPhase, blocks, kStreamBlockThreads, launch_, stream_);
    return status_.has_value();
  }

 private:
  using Counts = std::array<std::array<std::uint32_t, kMaxPorts>, kMaxRelayLanes>;

  std::size_t next_slot(const PortSlots& slots, std::uint32_t& count) const {
    return lane_ * slots.per_lane + count++ % slots.per_lane;
  }

  Extent written_to(int port) const {
    const std::size_t slot = launch_.slots.to[port] - layout_.ports[port].to;
    Extent extent{SIZE_MAX, 0};
    for (const Move& move : std::span(launch_.moves).first(launch_.move_count)) {
      if (!contains(move.destinations, port)) continue;
      extent.begin = std::min(extent.begin, slot + move.to_offset);
      extent.end = std::max(extent.end, slot + move.to_offset + move.bytes);
    }
    return extent.end == 0 ? Extent{} : extent;
  }

  const Gpu& gpu_;
  const StreamLayout& layout_;
  cuda::StreamHandle stream_;
  StreamLaunch launch_;
  std::uint32_t lane_ = 0;
  std::uint32_t largest_move_ = 0;
  Counts received_{};
  Counts sent_{};
  Status status_;
};

class StreamLauncher final : public Launcher {
 public:
  StreamLauncher(const Gpu& gpu, const Channels& channels, std::uint32_t blocks,
                 cuda::DeviceMemory state)
      : gpu_(gpu),
        neighbourhood_(channels.neighbourhood),
        layout_(channels, blocks),
        state_(std::move(state)) {}

  Status mark_slots_free() {
    Writes writes;
    for_each_row([&](SignalRow& row) { writes.push_back(raise(row.freed.value)); });
    GW_TRY(submit(writes));
    return GW_CUDA(cuStreamSynchronize, gpu_.stream());
  }

  Status enqueue(const Call& call) override {
    const Collective& collective = call.collective;
    // Lanes take turns, so chains in opposite directions would wait for each other's whole length.
    const int rings = collective.has_root() ? 1 : std::max(neighbourhood_.rings(), 1);
    const Goal goal = goal_for(collective, neighbourhood_, layout_.slot_bytes);
    std::array<Plan, kMaxRings> plans;
    for (int ring = 0; ring < rings; ++ring) {
      plans[ring] = plan_for(collective, neighbourhood_, goal, ring);
    }
    const Work work = work_of(call, neighbourhood_, plans[0],
                              {layout_.slot_bytes, layout_.lanes, kLeastBytesPerLane});
    StreamLaunch blank{};
    blank.state = state();
    blank.reduction = work.reduction;
    PhaseWriter writer(gpu_, layout_, blank, call.stream);
    interpret_in_turns(work, plans.data(), rings, writer);
    return writer.status();
  }

  void abort() override {
    // The kernels must know before the waits let them start.
    Writes writes{raise(state()->aborted)};
    for_each_row([&](SignalRow& row) {
      writes.push_back(raise(row.filled.reader_note));
      writes.push_back(raise(row.freed.reader_note));
    });
    const cuda::SetupScope scope(gpu_.context().handle);
    submit(writes);  // If this fails the context is lost, and its streams with it.
  }

 private:
  using Writes = std::vector<cuda::MemoryOperation>;

  StreamState* state() const { return reinterpret_cast<StreamState*>(state_.get()); }

  template <class Visit>
  void for_each_row(Visit visit) const {
    for (const PortSlots& slots : layout_.ports) {
      for (SignalRow& row : std::span(slots.own_rows, layout_.lanes * slots.per_lane)) visit(row);
    }
  }

  Status submit(Writes& writes) const {
    if (writes.empty()) return {};
    return GW_CUDA(cuStreamBatchMemOp, gpu_.stream(), static_cast<unsigned>(writes.size()),
                   writes.data(), 0);
  }

  const Gpu& gpu_;
  const Neighbourhood neighbourhood_;
  const StreamLayout layout_;
  const cuda::DeviceMemory state_;
};

}  // namespace

Result<std::unique_ptr<Launcher>> make_stream_launcher(const Gpu& gpu, const Channels& channels,
                                                       std::uint32_t blocks) {
  GW_ASSIGN(auto state, gpu.allocate_zeroed(sizeof(StreamState)));
  auto launcher = std::make_unique<StreamLauncher>(gpu, channels, blocks, std::move(state));
  GW_TRY(launcher->mark_slots_free());
  return launcher;
}

}  // namespace gangway
