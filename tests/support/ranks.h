#pragma once

#include <functional>

#include "cli/bench/rank.h"
#include "cli/broker/daemon.h"
#include "cli/isolate/launch.h"

// Tests in real processes. A failed expectation or an exception in any of them fails the test, and
// so does one that outlasts its time.

namespace gangway::test {

struct Process {
  int rank;
  int ranks;
  const cli::Device& device;
  // A new id each time, the same in all processes.
  std::function<nccl::Id()> next_id;
};

// With the settings that all tests share. Gives the status of the first rank to fail, or 0.
int launch_job(cli::Launch launch, const std::function<int(int rank)>& body);

void in_processes(const cli::Launch& launch, const std::function<void(const Process&)>& body);

// The same, as the ranks of one communicator.
void in_ranks(const cli::Launch& launch, const std::function<void(cli::Rank&)>& body);

// On each route that this machine has, and on a GPU also where no descriptor can cross.
void on_every_kind_of_link(int ranks, const std::function<void(const Process&)>& body);

// Containers if they can be made here, and otherwise plain processes.
cli::Launch isolated(int ranks, const cli::PrivateBroker* broker = nullptr);

std::unique_ptr<cli::PrivateBroker> start_broker(broker::Usage quota = broker::kDefaultQuota);

}  // namespace gangway::test
