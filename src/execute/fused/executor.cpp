#include "execute/fused/executor.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "channel/packet.h"
#include "execute/fused/launch.h"
#include "execute/gpu/executor.h"

namespace gangway {
namespace {

struct Tuning {
  // In bytes that a rank sends.
  std::size_t most_in_packets;  // Packets save the fence, at twice the bytes.
  std::size_t most_in_one_shot;
  // In bytes of payload per lane.
  std::uint32_t packet_slot;
  std::uint32_t least_bulk;
};

constexpr Tuning kOverGpuMemory{512 * kKiB, 2 * kMiB, 8 * kKiB, 8 * kKiB};
// Every poll of host memory crosses PCIe, so few threads should be at it.
constexpr Tuning kOverHostMemory{16 * kKiB, 256 * kKiB, 4 * kKiB, 8 * kKiB};

// A pack for each thread.
constexpr std::uint32_t kLeastPacketBytesPerLane = 16 * kLaneThreads;

Layout carve(std::size_t inbox_bytes, std::uint32_t blocks, const Tuning& tuning) {
  Layout layout{.lanes = blocks * kLanesPerBlock,
                .slots = 2,
                .packet_slot_bytes = tuning.packet_slot * kPacketExpansion};
  // A power of two divides into whole turns of the threads.
  layout.bulk_slot_bytes = static_cast<std::uint32_t>(
      std::bit_floor((inbox_bytes - layout.bulk_offset()) / layout.lanes / layout.slots));
  return layout;
}

class FusedExecutor final : public GpuExecutor {
 public:
  FusedExecutor(const Gpu& gpu, const Channels& channels, std::uint32_t blocks, Resources resources,
                cuda::PinnedMemory abort_flag)
      : GpuExecutor(gpu, std::move(resources)),
        abort_flag_(std::move(abort_flag)),
        channels_(channels),
        blocks_(blocks),
        tuning_(channels.medium == Medium::kGpuMemory ? kOverGpuMemory : kOverHostMemory),
        layout_(carve(channels.inbox_bytes, blocks, tuning_)) {}

  void abort() override { std::atomic_ref(*abort_flag()).store(1); }

 private:
  std::uint32_t* abort_flag() const { return reinterpret_cast<std::uint32_t*>(abort_flag_.get()); }

  Status enqueue(const Call& call) override {
    const Collective& collective = call.collective;
    FusedLaunch launch{.state = state<FusedState>(),
                       .abort_flag = abort_flag(),
                       .layout = layout_,
                       .work = plan_work(call, channels_.neighbourhood, tuning_.most_in_one_shot),
                       .ports = channels_.ports};
    const bool packets = uses_packets(collective);
    launch.work.cut = cut_message(
        collective, launch.work.plan,
        packets ? CutLimits{tuning_.packet_slot, layout_.lanes, kLeastPacketBytesPerLane}
                : CutLimits{layout_.bulk_slot_bytes, layout_.lanes, tuning_.least_bulk});
    const std::uint32_t blocks = std::min(blocks_, launch.work.cut.lanes);
    const auto lanes_per_block =
        static_cast<std::uint32_t>(divide_up(launch.work.cut.lanes, blocks));
    return gpu().launch(packets ? Kernel::kFusedPackets : Kernel::kFusedBulk, blocks,
                        lanes_per_block * kLaneThreads, launch, call.stream);
  }

  bool uses_packets(const Collective& collective) const {
    const Neighbourhood& neighbourhood = channels_.neighbourhood;
    const int shares =
        collective.counts_one_share() ? neighbourhood.ranks() - 1 : neighbourhood.peers();
    return collective.bytes() * std::max(shares, 1) <= tuning_.most_in_packets;
  }

  const cuda::PinnedMemory abort_flag_;  // On the host, so that raising it needs no CUDA call.
  const Channels channels_;
  const std::uint32_t blocks_;
  const Tuning tuning_;
  const Layout layout_;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_fused_executor(const Gpu& gpu, const Channels& channels,
                                                      std::uint32_t blocks) {
  GW_ASSIGN(auto resources, GpuExecutor::Resources::create(gpu, sizeof(FusedState)));
  GW_ASSIGN(auto abort_flag, cuda::allocate_pinned(sizeof(std::uint32_t)));
  return std::make_unique<FusedExecutor>(gpu, channels, blocks, std::move(resources),
                                         std::move(abort_flag));
}

}  // namespace gangway
