#include "broker/gpu_pool.h"

#include <algorithm>

#include "topology/identity.h"

namespace gangway::broker {
namespace {

// A context takes far longer to make than a job takes between two communicators.
constexpr auto kCopyWorkerLingers = std::chrono::milliseconds(500);

}  // namespace

Result<GpuPool> GpuPool::discover(StartCheck start_check) {
  GpuPool pool;
  pool.start_check_ = std::move(start_check);
  GW_ASSIGN(auto wake_fd, WakeFd::create());
  pool.retirements_ = std::make_shared<const WakeFd>(std::move(wake_fd));
  GW_ASSIGN(const bool has_gpus, uses_gpu());
  if (!has_gpus) return pool;
  GW_ASSIGN(const int count, cuda::device_count());
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const cuda::Device device{ordinal};
    GW_ASSIGN(const cuda::Uuid uuid, device.uuid());
    GW_ASSIGN(auto name, device.name());
    pool.members_.push_back({device, uuid, {cuda::uuid_text(uuid), std::move(name)}});
  }
  return pool;
}

Result<GpuPool::Member*> GpuPool::find(const cuda::Uuid& uuid) {
  const auto found = std::ranges::find(members_, uuid, &Member::uuid);
  if (found == members_.end()) {
    return fail(cause::kBrokerGpuHidden, "{} is not among its {}", cuda::uuid_text(uuid),
                members_.size());
  }
  // Left alone even if it is free, or its tenant would find it taken.
  if (found->device.is_exclusive()) return fail(cause::kGpuExclusive, "{}", found->report.uuid);
  return &*found;
}

Result<std::shared_ptr<CopyWorker>> GpuPool::copy_worker_of(Member& gpu) {
  if (!gpu.copy_worker) {
    GW_ASSIGN(gpu.copy_worker, CopyWorker::start(gpu.device, retirements_));
  }
  gpu.copy_worker_ends = kNever;
  return gpu.copy_worker;
}

Status GpuPool::check_pair(const Member& from, const Member& to) const {
  for (const CopyCheck& copy : start_check_.copies) {
    if (copy.from == from.report.uuid && copy.to == to.report.uuid && !copy.failure.empty()) {
      return fail(cause::kRelayBlocked, "from {} to {}: {}", copy.from, copy.to, copy.failure);
    }
  }
  return {};
}

Deadline GpuPool::stop_idle_copy_workers() {
  Deadline next = kNever;
  for (Member& gpu : members_) {
    if (gpu.copy_worker.use_count() != 1) continue;
    gpu.copy_worker_ends = std::min(gpu.copy_worker_ends, after(kCopyWorkerLingers));
    if (passed(gpu.copy_worker_ends)) {
      gpu.copy_worker.reset();
    } else {
      next = std::min(next, gpu.copy_worker_ends);
    }
  }
  return next;
}

std::vector<GpuReport> GpuPool::report() const {
  std::vector<GpuReport> reports;
  for (const Member& gpu : members_) {
    GpuReport& report = reports.emplace_back(gpu.report);
    report.exclusive = gpu.device.is_exclusive();
    report.has_context = gpu.copy_worker != nullptr;
  }
  return reports;
}

}  // namespace gangway::broker
