#include "execute/gpu/fused/launcher.h"

#include <algorithm>
#include <bit>

#include "channel/packet.h"
#include "execute/gpu/fused/launch.h"
#include "execute/gpu/fused/one_shot_launcher.h"

namespace gangway {
namespace {

struct Tuning {
  // In bytes that a rank sends.
  std::size_t most_in_packets;  // Packets save the fence, at twice the bytes.
  std::size_t most_in_one_shot;
  // In bytes of payload per lane.
  std::uint32_t packet_slot;
  std::uint32_t least_bulk;
  std::uint32_t most_bulk;
  std::uint32_t most_bulk_both_ways;  // The slots in use should stay in L2.
};

constexpr Tuning kOverGpuMemory{512 * kKiB, 2 * kMiB, 8 * kKiB, 8 * kKiB, 128 * kKiB, 64 * kKiB};
// Every poll of host memory crosses PCIe, so few threads should be at it.
constexpr Tuning kOverHostMemory{16 * kKiB, 256 * kKiB, 4 * kKiB, 8 * kKiB, 32 * kKiB, 32 * kKiB};

// A pack for each thread.
constexpr std::uint32_t kLeastPacketBytesPerLane = 16 * kLaneThreads;

Layout carve(const Channels& channels, std::uint32_t blocks, const Tuning& tuning) {
  Layout layout{
      .lanes = blocks * kLanesPerBlock,
      .slots = 2,
      .packet_slot_bytes = channels.only_large ? 0 : tuning.packet_slot * kPacketExpansion};
  // A power of two divides into whole turns of the threads.
  layout.bulk_slot_bytes = static_cast<std::uint32_t>(
      std::bit_floor((channels.inbox_bytes - layout.bulk_offset()) / layout.lanes / layout.slots));
  layout.bulk_slot_bytes = std::min(layout.bulk_slot_bytes, tuning.most_bulk);
  return layout;
}

class FusedLauncher final : public Launcher {
 public:
  FusedLauncher(const LaunchSetup& setup, const Channels& channels, cuda::DeviceMemory state)
      : setup_(setup),
        state_(std::move(state)),
        channels_(channels),
        tuning_(channels.traits.slots_on_host ? kOverHostMemory : kOverGpuMemory),
        layout_(carve(channels, setup.blocks, tuning_)),
        one_shot_{setup_,
                  channels_,
                  {.lanes = setup.blocks,
                   .packet_slot_bytes = layout_.packet_slot_bytes * kLanesPerBlock},
                  &reinterpret_cast<FusedState*>(state_.get())->one_shot} {}

  SizeLimits limits() const override {
    return {tuning_.most_in_one_shot, channels_.only_large ? 0 : tuning_.most_in_packets,
            one_shot_.room()};
  }

  Result<bool> enqueue(const StageCall& stage, std::uint64_t /*part*/,
                       cuda::StreamHandle stream) override {
    return launch_kernel(stage, stream).map([] { return false; });
  }

 private:
  Status launch_kernel(const StageCall& stage, cuda::StreamHandle stream) const {
    // The two kernels for packets cannot share slots, so a set of channels has only one of them.
    if (stage.protocol == Protocol::kPackets) {
      if (channels_.neighbourhood.rings() == 0) return one_shot_.enqueue(stage, stream);
      return launch<Protocol::kPackets>(
          setup_.kernels.fused_packets, stage, stream,
          {tuning_.packet_slot, layout_.lanes, kLeastPacketBytesPerLane});
    }
    const std::uint32_t most =
        stage.collective.has_root() ? tuning_.most_bulk : tuning_.most_bulk_both_ways;
    return launch<Protocol::kBulk>(
        setup_.kernels.fused_bulk, stage, stream,
        {std::min(layout_.bulk_slot_bytes, most), layout_.lanes, tuning_.least_bulk});
  }

  template <Protocol kProtocol>
  Status launch(const LoadedKernel& kernel, const StageCall& stage, cuda::StreamHandle stream,
                CutLimits limits) const {
    const Neighbourhood& neighbourhood = channels_.neighbourhood;
    PlannedLaunch<kProtocol> planned{};
    planned.plan_count = std::clamp(neighbourhood.rings(), 1, planned.kMostPlans);
    for (std::uint32_t ring = 0; ring < planned.plan_count; ++ring) {
      planned.plans[ring] = for_gpu(stage.plan(neighbourhood, ring));
    }
    // Each ring gets the same number of lanes.
    if (limits.lanes > planned.plan_count) limits.lanes -= limits.lanes % planned.plan_count;
    planned.common = {setup_.context, reinterpret_cast<FusedState*>(state_.get()), layout_,
                      stage.work(planned.plans[0], limits), channels_.ports};
    const std::uint32_t lanes = planned.common.work.cut.lanes;
    const std::uint32_t blocks = std::min(setup_.blocks, lanes);
    const auto threads = static_cast<std::uint32_t>(divide_up(lanes, blocks) * kLaneThreads);
    return kernel.launch(blocks, threads, planned, stream);
  }

  // Points the plan at the GPU's copy of the rings' orders.
  Plan for_gpu(Plan plan) const {
    if (plan.place_of_part == nullptr) return plan;
    const auto* orders = reinterpret_cast<const std::uint16_t*>(state_.get() + sizeof(FusedState));
    plan.place_of_part = orders + (plan.place_of_part - channels_.neighbourhood.orders().data());
    return plan;
  }

  const LaunchSetup setup_;
  const cuda::DeviceMemory state_;  // A FusedState, and then the rings' orders.
  const Channels channels_;
  const Tuning tuning_;
  const Layout layout_;
  const OneShotLauncher one_shot_;
};

}  // namespace

Result<std::unique_ptr<Launcher>> make_fused_launcher(const LaunchSetup& setup,
                                                      const Channels& channels) {
  const auto orders = std::as_bytes(channels.neighbourhood.orders());
  GW_ASSIGN(auto state, setup.gpu.allocate_zeroed(sizeof(FusedState) + orders.size()));
  if (!orders.empty()) {
    GW_TRY(GW_CUDA(cuMemcpyAsync, state.get() + sizeof(FusedState), orders.data(), orders.size(),
                   setup.gpu.stream()));
    GW_TRY(cuda::finish(setup.gpu.stream()));
  }
  return std::make_unique<FusedLauncher>(setup, channels, std::move(state));
}

}  // namespace gangway
