#include "execute/stream/executor.h"

#include <algorithm>
#include <vector>

#include "channel/layout.h"
#include "execute/gpu/executor.h"
#include "execute/interpreter.h"
#include "execute/stream/launch.h"

// A graph freezes the values and addresses of stream operations, so nothing here counts: each slot
// has flags of its own (signal row i is slot i's) that are 1 or 0, and every call starts at slot 0.
//
// The stream waits on all 64 bits of a signal. Abort raises the upper half, `reader_note`, which no
// call ever lowers, and so passes every wait that is queued.

namespace gangway {
namespace {

// Few and large: each time a rank runs out of slots the GPU changes process, for about 150 µs.
constexpr std::uint32_t kStreamSlots = 2;
constexpr std::uint32_t kBytesPerBlock = 32 * kKiB;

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

// The interpreter's machine. It runs on the host, and enqueues what the GPU is to do.
class PhaseWriter {
 public:
  PhaseWriter(const Gpu& gpu, const Ports& ports, const Layout& layout, const StreamLaunch& blank,
              std::uint32_t most_blocks, cuda::StreamHandle stream)
      : gpu_(gpu),
        ports_(ports),
        layout_(layout),
        most_blocks_(most_blocks),
        stream_(stream),
        launch_(blank) {}

  const Status& status() const { return status_; }

  bool acquire(Traffic traffic) {
    std::array<cuda::MemoryOperation, std::size_t{2} * kMaxPorts> waits;
    launch_.move_count = launch_.handover_count = largest_move_ = 0;
    const auto take = [&](Signal& ours, Signal& theirs) {
      waits[launch_.handover_count] = wait_for(ours);
      launch_.handovers[launch_.handover_count++] = {&ours.value, &theirs.value};
    };
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      const std::uint32_t slot = received_[port]++ % kStreamSlots;
      take(signal_row(ports_.inbox[port], slot).filled,
           signal_row(ports_.outbox[port], slot).freed);
      launch_.slots.from[port] = layout_.slot(ports_.inbox[port], Protocol::kBulk, 0, slot);
    }
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      const std::uint32_t slot = sent_[port]++ % kStreamSlots;
      take(signal_row(ports_.inbox[port], slot).freed,
           signal_row(ports_.outbox[port], slot).filled);
      launch_.slots.to[port] = layout_.slot(ports_.outbox[port], Protocol::kBulk, 0, slot);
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

  bool release(Traffic /*traffic*/) {
    const std::uint32_t blocks = std::clamp(largest_move_ / kBytesPerBlock, 1U, most_blocks_);
    status_ = gpu_.launch(Kernel::kStreamPhase, blocks, kStreamBlockThreads, launch_, stream_);
    return status_.has_value();
  }

 private:
  const Gpu& gpu_;
  const Ports& ports_;
  const Layout& layout_;
  std::uint32_t most_blocks_;
  cuda::StreamHandle stream_;
  StreamLaunch launch_;
  std::uint32_t largest_move_ = 0;
  std::array<std::uint32_t, kMaxPorts> received_{};
  std::array<std::uint32_t, kMaxPorts> sent_{};
  Status status_;
};

class StreamExecutor final : public GpuExecutor {
 public:
  StreamExecutor(const Gpu& gpu, const Channels& channels, std::uint32_t blocks,
                 Resources resources)
      : GpuExecutor(gpu, std::move(resources)),
        channels_(channels),
        blocks_(blocks),
        layout_{.slots = kStreamSlots,
                .bulk_slot_bytes = static_cast<std::uint32_t>(
                    round_down((channels.inbox_bytes - kSignalBytes) / kStreamSlots, 4 * kKiB))} {}

  Status mark_slots_free() {
    Writes writes;
    for_each_row([&](SignalRow& row) { writes.push_back(raise(row.freed.value)); });
    GW_TRY(submit(writes));
    return GW_CUDA(cuStreamSynchronize, gpu().stream());
  }

  void abort() override {
    // The kernels must know before the waits let them start.
    Writes writes{raise(state<StreamState>()->aborted)};
    for_each_row([&](SignalRow& row) {
      writes.push_back(raise(row.filled.reader_note));
      writes.push_back(raise(row.freed.reader_note));
    });
    const cuda::SetupScope scope(gpu().context().handle);
    submit(writes);  // If this fails the context is lost, and its streams with it.
  }

 private:
  using Writes = std::vector<cuda::MemoryOperation>;

  Status enqueue(const Call& call) override {
    Work work = plan_work(call, channels_.neighbourhood, layout_.bulk_slot_bytes);
    work.cut = cut_message(call.collective, work.plan, {.slot_bytes = layout_.bulk_slot_bytes});
    StreamLaunch blank{};
    blank.state = state<StreamState>();
    blank.reduction = work.reduction;
    PhaseWriter writer(gpu(), channels_.ports, layout_, blank, blocks_, call.stream);
    interpret(work, 0, writer);
    return writer.status();
  }

  template <class Visit>
  void for_each_row(Visit visit) const {
    for (std::byte* inbox : channels_.ports.inbox) {
      for (std::uint32_t slot = 0; inbox != nullptr && slot < kStreamSlots; ++slot) {
        visit(signal_row(inbox, slot));
      }
    }
  }

  Status submit(Writes& writes) const {
    if (writes.empty()) return {};
    return GW_CUDA(cuStreamBatchMemOp, gpu().stream(), static_cast<unsigned>(writes.size()),
                   writes.data(), 0);
  }

  const Channels channels_;
  const std::uint32_t blocks_;
  const Layout layout_;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_stream_executor(const Gpu& gpu, const Channels& channels,
                                                       std::uint32_t blocks) {
  GW_ASSIGN(auto resources, GpuExecutor::Resources::create(gpu, sizeof(StreamState)));
  auto executor = std::make_unique<StreamExecutor>(gpu, channels, blocks, std::move(resources));
  GW_TRY(executor->mark_slots_free());
  return executor;
}

}  // namespace gangway
