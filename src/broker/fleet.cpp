#include "broker/fleet.h"

#include <algorithm>

#include "cause/catalogue.h"
#include "topology/identity.h"

namespace gangway::broker {
namespace {

// A context takes far longer to make than a job takes between two communicators.
constexpr auto kEngineLingers = std::chrono::milliseconds(500);

}  // namespace

Result<Fleet> Fleet::discover(StartCheck start_check) {
  Fleet fleet;
  fleet.start_check_ = std::move(start_check);
  GW_ASSIGN(auto bell, Bell::create());
  fleet.retirements_ = std::make_shared<const Bell>(std::move(bell));
  GW_ASSIGN(const bool has_gpus, uses_gpu());
  if (!has_gpus) return fleet;
  GW_ASSIGN(const int count, cuda::device_count());
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const cuda::Device device{ordinal};
    GW_ASSIGN(const cuda::Uuid uuid, device.uuid());
    GW_ASSIGN(auto name, device.name());
    fleet.members_.push_back({device, uuid, {cuda::uuid_text(uuid), std::move(name)}});
  }
  return fleet;
}

Result<Fleet::Member*> Fleet::find(const cuda::Uuid& uuid) {
  const auto found = std::ranges::find(members_, uuid, &Member::uuid);
  if (found == members_.end()) {
    return fail(cause::kBrokerGpuHidden, "{} is not among its {}", cuda::uuid_text(uuid),
                members_.size());
  }
  // Left alone even if it is free, or its tenant would find it taken.
  if (found->device.is_exclusive()) return fail(cause::kGpuExclusive, "{}", found->report.uuid);
  return &*found;
}

Result<std::shared_ptr<Engine>> Fleet::engine_of(Member& gpu) {
  if (!gpu.engine) {
    GW_ASSIGN(gpu.engine, Engine::start(gpu.device, retirements_));
  }
  gpu.engine_ends = kNever;
  return gpu.engine;
}

Status Fleet::check_pair(const Member& from, const Member& to) const {
  for (const CopyCheck& copy : start_check_.copies) {
    if (copy.from == from.report.uuid && copy.to == to.report.uuid && !copy.failure.empty()) {
      return fail(cause::kRelayBlocked, "from {} to {}: {}", copy.from, copy.to, copy.failure);
    }
  }
  return {};
}

Deadline Fleet::stop_idle_engines() {
  Deadline next = kNever;
  for (Member& gpu : members_) {
    if (gpu.engine.use_count() != 1) continue;
    gpu.engine_ends = std::min(gpu.engine_ends, after(kEngineLingers));
    if (passed(gpu.engine_ends)) {
      gpu.engine.reset();
    } else {
      next = std::min(next, gpu.engine_ends);
    }
  }
  return next;
}

std::vector<GpuReport> Fleet::report() const {
  std::vector<GpuReport> reports;
  for (const Member& gpu : members_) {
    GpuReport& report = reports.emplace_back(gpu.report);
    report.exclusive = gpu.device.is_exclusive();
    report.has_context = gpu.engine != nullptr;
  }
  return reports;
}

}  // namespace gangway::broker
