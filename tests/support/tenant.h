#pragma once

#include <memory>

#include "base/sealed_memory.h"
#include "broker/report.h"
#include "channel/doorbells.h"
#include "cli/bench/device.h"
#include "cuda/virtual_memory.h"
#include "route/relay/client.h"
#include "support/reference.h"

// A client of the broker that a test steers by hand, so that it can also misbehave.

namespace gangway::test {

inline constexpr std::size_t kTenantBox = kMiB;

inline Deadline soon() { return after(std::chrono::seconds(20)); }

// Whether it came to hold within that time.
bool eventually(const std::function<bool()>& holds);

broker::Report report_of(const std::string& directory);

class Tenant {
 public:
  // Has slots of two boxes on that GPU, and is not yet enrolled.
  Tenant(const std::string& directory, int ordinal);

  BrokerRequest enrolment() const;
  Status enrol(const BrokerRequest& request, const Descriptor& memory);
  Status enrol() { return enrol(enrolment(), memory_); }
  Status join(const Ticket& other) const;

  const BrokerClient& client() const { return client_; }
  const Ticket& ticket() const { return ticket_; }
  const Descriptor& memory() const { return memory_; }
  const Descriptor& doorbell_file() const { return doorbell_file_; }
  Doorbells& doorbells() const { return *reinterpret_cast<Doorbells*>(doorbells_.get()); }

  // Of the inbox and the outbox together.
  Bytes read_slots() const;
  Bytes fill_slots_at_random() const;

 private:
  cli::Device device_;
  cuda::Context context_;
  BrokerClient client_;
  cuda::Mapping slots_;
  Descriptor memory_;
  Ticket ticket_{};
  Descriptor doorbell_file_;
  HostMapping doorbells_;
};

struct TenantPair {
  Tenant first;
  Tenant second;

  // Enrolled, on two GPUs if there are two.
  explicit TenantPair(const std::string& directory);
  void join() const;

  // Asks for a copy from the first to the second, whose inbox is free.
  void request(std::uint32_t word, std::uint32_t lane = 0) const;
  // Checks that exactly the bytes asked for arrive.
  void expect_copy(Extent extent, std::uint32_t lane = 0) const;
};

}  // namespace gangway::test
