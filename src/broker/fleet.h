#pragma once

#include <memory>
#include <vector>

#include "broker/engine.h"
#include "broker/report.h"

namespace gangway::broker {

// The GPUs that the broker can open, each with an engine only while it has clients.
class Fleet {
 public:
  struct Member {
    cuda::Device device;
    cuda::Uuid uuid{};
    GpuReport report;  // Its copies are those of pairings that have ended.
    std::shared_ptr<Engine> engine{};
    Deadline engine_ends = kNever;
  };

  // Empty, and no error, where GANGWAY_DEVICE would choose the CPU.
  static Result<Fleet> discover(StartCheck start_check);

  Result<Member*> find(const cuda::Uuid& uuid);
  // The engine lasts while anybody holds it.
  Result<std::shared_ptr<Engine>> engine_of(Member& gpu);
  // Refuses a pair that failed the check at start.
  Status check_pair(const Member& from, const Member& to) const;

  // Stops engines that nobody has held for a moment, and says when to call again.
  Deadline stop_idle_engines();

  const Bell& retirements() const { return *retirements_; }
  const StartCheck& start_check() const { return start_check_; }
  std::vector<GpuReport> report() const;

 private:
  std::vector<Member> members_;
  StartCheck start_check_;
  std::shared_ptr<const Bell> retirements_;
};

}  // namespace gangway::broker
