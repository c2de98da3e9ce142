#pragma once

#include <memory>
#include <vector>

#include "broker/copy_worker.h"
#include "broker/report.h"

namespace gangway::broker {

// The GPUs that the broker can open, each with an copy worker only while it has clients.
class GpuPool {
 public:
  struct Member {
    cuda::Device device;
    cuda::Uuid uuid{};
    GpuReport report;  // Its copies are those of pairings that have ended.
    std::shared_ptr<CopyWorker> copy_worker{};
    Deadline copy_worker_ends = kNever;
  };

  // Empty, and no error, where GANGWAY_DEVICE would choose the CPU.
  static Result<GpuPool> discover(StartCheck start_check);

  Result<Member*> find(const cuda::Uuid& uuid);
  // The copy worker lasts while anybody holds it.
  Result<std::shared_ptr<CopyWorker>> copy_worker_of(Member& gpu);
  // Refuses a pair that failed the check at start.
  Status check_pair(const Member& from, const Member& to) const;

  // Stops copy workers that nobody has held for a moment, and says when to call again.
  Deadline stop_idle_copy_workers();

  const WakeFd& retirements() const { return *retirements_; }
  const StartCheck& start_check() const { return start_check_; }
  std::vector<GpuReport> report() const;

 private:
  std::vector<Member> members_;
  StartCheck start_check_;
  std::shared_ptr<const WakeFd> retirements_;
};

}  // namespace gangway::broker
