#include "execute/gpu/stream/launcher.h"

#include <algorithm>

#include "execute/gpu/flag_raiser.h"
#include "execute/gpu/stream/launch.h"
#include "execute/interpreter.h"

// A graph freezes the values and addresses of stream operations, so the stream never counts. It
// waits for any of a signal's 64 bits, and the kernel that follows lowers what it has used.
//
// Between two ranks, the halves of a signal stand for a lane's two slots. They are raised in turn,
// so either half means that the next slot is ready, and only the kernel needs to know which that
// is. A call can thus send before the peer has read the last, which halves the changes of process.
// A doorbell has one slot and uses only the lower half, and every call starts at a lane's first.
//
// Abort raises halves that no kernel will lower any more, and so passes every wait that is queued.
// Where the flags lie in host memory it needs no CUDA call for that, which could block behind the
// very stream that it is to free.

namespace gangway {
namespace {

// Few and large: each time a rank runs out of slots the GPU changes process, for about 150 µs.
constexpr std::uint32_t kStreamSlots = 2;
// While a proxy copies one lane's slot, the GPU works on the other's.
constexpr std::uint32_t kLeastProxiedLanes = 2;
constexpr std::uint32_t kBytesPerBlock = 32 * kKiB;
// A turn takes two of the entries of the stream's queue, which holds about a thousand.
constexpr int kTurnsPerPart = 16;
static_assert(kMaxRings <= kRelayCollectiveLanes);

// Where a port's boxes are halves, a lane's two slots are one in each rank's GPU.
std::uint32_t slots_per_lane(const ChannelView& view) {
  return view.traits.halves ? 1 : kStreamSlots;
}

struct StreamLayout {
  const Channels channels;
  const std::uint32_t most_blocks;
  const std::uint32_t lanes = std::max<std::uint32_t>(
      channels.neighbourhood.rings(), channels.traits.proxied ? kLeastProxiedLanes : 1);
  const std::uint32_t slot_bytes = static_cast<std::uint32_t>(std::min<std::size_t>(
      round_down((channels.inbox_bytes - kSignalBytes) / kStreamSlots / lanes, 4 * kKiB),
      channels.traits.largest_slot_bytes));
};

// The interpreter's primitives. It runs on the host, and enqueues what the GPU is to do.
class PhaseWriter {
 public:
  PhaseWriter(const LoadedKernel& kernel, const StreamLayout& layout, const StreamLaunch& blank,
              cuda::StreamHandle stream)
      : kernel_(kernel), layout_(layout), stream_(stream), launch_(blank) {}

  const Status& status() const { return status_; }
  void turn_to(std::uint32_t lane) { lane_ = lane; }

  bool acquire(Traffic traffic) {
    launch_.move_count = launch_.signal_count = largest_move_ = operation_count_ = 0;
    for (unsigned rest = traffic.sends | traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      std::uint32_t* awaited =
          launch_.context.host_status.awaited(layout_.channels.ports.rank[port]);
      operations_[operation_count_++] = write_of(awaited, HostStatus::kBegun);
      if (contains(traffic.sends, port)) take_slot(port, /*sends=*/true);
      if (contains(traffic.receives, port)) take_slot(port, /*sends=*/false);
      operations_[operation_count_++] = write_of(awaited, HostStatus::kNone);
    }
    if (operation_count_ > 0) {
      status_ = GW_CUDA(cuStreamBatchMemOp, stream_, operation_count_, operations_.data(), 0);
    }
    return status_.has_value();
  }

  void move(const Move& move) {
    launch_.moves[launch_.move_count++] = move;
    largest_move_ = std::max(largest_move_, move.bytes);
  }

  bool release(Traffic traffic) {
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      if (layout_.channels.views[port].traits.proxied)
        send_to_[port]->value = written_to(port).pack();
    }
    const std::uint32_t blocks =
        std::clamp(largest_move_ / kBytesPerBlock, 1U, layout_.most_blocks);
    status_ = kernel_.launch(blocks, kStreamBlockThreads, launch_, stream_);
    launch_.starts_call = false;
    return status_.has_value();
  }

 private:
  using Counts = std::array<std::array<std::uint32_t, kMaxPorts>, kRelayCollectiveLanes>;

  void take_slot(int port, bool sends) {
    const ChannelView& view = layout_.channels.views[port];
    const std::uint16_t rank = layout_.channels.ports.rank[port];
    const bool alternates = !view.traits.proxied;
    const std::uint32_t per_lane = slots_per_lane(view);
    std::uint32_t& count = (sends ? sent_ : received_)[lane_][port];
    const std::size_t slot = lane_ * per_lane + (alternates ? 0 : count++ % per_lane);
    const std::size_t offset = view.first_slot + slot * layout_.slot_bytes;
    std::uint32_t* turn = alternates ? &launch_.state->turns[lane_][port][sends ? 1 : 0] : nullptr;
    const auto at = static_cast<std::uint8_t>(port);
    SignalRow& own = view.signals.own[slot];
    SignalRow& peers = view.signals.peers[slot];
    operations_[operation_count_++] = wait_for(sends ? own.freed : own.filled);
    SlotSignal& signal = launch_.signals[launch_.signal_count++];
    if (sends) {
      signal = {&own.freed.value, &peers.filled.value, peers.tags, turn, 1, rank, at, true};
      launch_.slots.to[port] = view.outbox + offset;
      send_to_[port] = &signal;
    } else {
      signal = {&own.filled.value, &peers.freed.value, own.tags, turn, 1, rank, at, false};
      launch_.slots.from[port] = view.inbox + offset;
    }
  }

  Extent written_to(int port) const {
    const std::size_t slot = launch_.slots.to[port] - layout_.channels.views[port].outbox;
    Extent extent{SIZE_MAX, 0};
    for (const Move& move : std::span(launch_.moves).first(launch_.move_count)) {
      if (!contains(move.destinations, port)) continue;
      extent.begin = std::min(extent.begin, slot + move.to_offset);
      extent.end = std::max(extent.end, slot + move.to_offset + move.bytes);
    }
    return extent.end == 0 ? Extent{} : extent;
  }

  const LoadedKernel& kernel_;
  const StreamLayout& layout_;
  cuda::StreamHandle stream_;
  StreamLaunch launch_;
  std::array<cuda::MemoryOperation, std::size_t{4} * kMaxPorts> operations_;
  std::uint32_t operation_count_ = 0;
  std::array<SlotSignal*, kMaxPorts> send_to_{};
  std::uint32_t lane_ = 0;
  std::uint32_t largest_move_ = 0;
  Counts received_{};
  Counts sent_{};
  Status status_;
};

class StreamLauncher final : public Launcher {
 public:
  StreamLauncher(const LaunchSetup& setup, const Channels& channels, cuda::DeviceMemory state)
      : setup_(setup), layout_{channels, setup.blocks}, state_(std::move(state)) {}

  Status mark_slots_free() {
    FlagRaiser raiser(&setup_.gpu);
    raise_in_each_row(raiser, &SignalRow::freed, &Signal::value);
    return raiser.finish();
  }

  SizeLimits limits() const override { return {layout_.slot_bytes}; }

  Result<bool> enqueue(const StageCall& stage, std::uint64_t part,
                       cuda::StreamHandle stream) override {
    if (part == 0) begin(stage, stream);
    for (int turn = 0; turn < kTurnsPerPart && !lanes_->done(); ++turn) {
      if (!lanes_->take_turn(*writer_)) return fail(writer_->status().error());
    }
    return !lanes_->done();
  }

  void abort() override {
    FlagRaiser raiser(&setup_.gpu);
    raise_in_each_row(raiser, &SignalRow::filled, &Signal::note);
    raise_in_each_row(raiser, &SignalRow::freed, &Signal::note);
    raiser.submit();  // If this fails the context is lost, and its streams with it.
  }

 private:
  void begin(const StageCall& stage, cuda::StreamHandle stream) {
    const Neighbourhood& neighbourhood = layout_.channels.neighbourhood;
    // Lanes take turns, so chains in opposite directions would wait for each other's whole length.
    const int rings = stage.collective.has_root() ? 1 : std::max(neighbourhood.rings(), 1);
    for (int ring = 0; ring < rings; ++ring) plans_[ring] = stage.plan(neighbourhood, ring);
    const Work work = stage.work(
        plans_[0], {layout_.slot_bytes, layout_.lanes, layout_.channels.traits.least_lane_bytes});
    StreamLaunch blank{};
    blank.context = setup_.context;
    blank.state = reinterpret_cast<StreamState*>(state_.get());
    blank.starts_call = true;
    blank.slot_bytes = layout_.slot_bytes;
    blank.signature = work.signature;
    blank.reduction = work.reduction;
    writer_.emplace(setup_.kernels.stream_phase, layout_, blank, stream);
    lanes_.emplace(work, plans_.data(), rings);
  }

  // Of a doorbell only `half`, and otherwise both.
  void raise_in_each_row(FlagRaiser& raiser, Signal SignalRow::*signal,
                         std::uint32_t Signal::*half) const {
    for (const ChannelView& view : layout_.channels.views) {
      if (view.signals.own == nullptr) continue;
      const bool is_doorbell = view.traits.proxied;
      for (std::uint32_t row = 0; row < layout_.lanes * slots_per_lane(view); ++row) {
        for (const auto word : {&Signal::value, &Signal::note}) {
          if (is_doorbell ? word != half : row % kStreamSlots != 0) continue;
          raiser.raise(view.signals, [&](SignalRow* rows) { return &(rows[row].*signal.*word); });
        }
      }
    }
  }

  const LaunchSetup setup_;
  const StreamLayout layout_;
  const cuda::DeviceMemory state_;

  // Of the stage that is being enqueued.
  std::array<Plan, kMaxRings> plans_;
  std::optional<PhaseWriter> writer_;
  std::optional<InterleavedLanes> lanes_;
};

}  // namespace

Result<std::unique_ptr<Launcher>> make_stream_launcher(const LaunchSetup& setup,
                                                       const Channels& channels) {
  GW_ASSIGN(auto state, setup.gpu.allocate_zeroed(sizeof(StreamState)));
  auto launcher = std::make_unique<StreamLauncher>(setup, channels, std::move(state));
  GW_TRY(launcher->mark_slots_free());
  return launcher;
}

}  // namespace gangway
