#include "support/tenant.h"

#include <cstring>
#include <future>
#include <thread>

#include "base/random.h"
#include "broker/socket_file.h"
#include "support/expect.h"

namespace gangway::test {

bool eventually(const std::function<bool()>& holds) {
  const Deadline end = soon();
  while (!holds()) {
    if (passed(end)) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

broker::Report report_of(const std::string& directory) {
  return must(broker::ask_for_report({directory}, soon()));
}

Tenant::Tenant(const std::string& directory, int ordinal)
    : device_(must(cli::Device::open(ordinal))),
      context_(must(cuda::Context::current())),
      client_(must(BrokerClient::connect(soon(), {directory}))) {
  const auto allocation =
      must(cuda::create_allocation(context_.device, 2 * kTenantBox, cuda::kHandleDescriptor));
  slots_ = must(cuda::map_allocation(allocation, 2 * kTenantBox, context_.device));
  memory_ = must(cuda::export_allocation(allocation));
}

BrokerRequest Tenant::enrolment() const {
  return {BrokerRequest::kEnrol, must(context_.device.uuid()), 2 * kTenantBox, {}, "a tenant"};
}

Status Tenant::enrol(const BrokerRequest& request, const Descriptor& memory) {
  GW_ASSIGN(ticket_,
            client_.ask(request, soon(), &memory, &doorbell_file_).and_then(wire::decode<Ticket>));
  GW_ASSIGN(doorbells_, map_sealed_memory(doorbell_file_, kDoorbellBytes));
  return {};
}

Status Tenant::join(const Ticket& other) const {
  GW_TRY(client_.ask({.kind = BrokerRequest::kJoin, .ticket = other}, soon()));
  return {};
}

Bytes Tenant::read_slots() const {
  const cuda::ContextScope scope(context_.handle);
  Bytes bytes(2 * kTenantBox);
  must(device_.copy(bytes.data(), slots_.get(), bytes.size()));
  return bytes;
}

Bytes Tenant::fill_slots_at_random() const {
  const cuda::ContextScope scope(context_.handle);
  Bytes bytes(2 * kTenantBox);
  std::uint64_t word = 0;
  fill_random({reinterpret_cast<std::uint8_t*>(&word), sizeof word});
  for (std::size_t at = 0; at < bytes.size(); at += sizeof word) {
    word = word * 6'364'136'223'846'793'005U + 1;
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  must(device_.copy(slots_.get(), bytes.data(), bytes.size()));
  return bytes;
}

TenantPair::TenantPair(const std::string& directory) : first(directory, 0), second(directory, 1) {
  must(first.enrol());
  must(second.enrol());
}

void TenantPair::join() const {
  auto joined = std::async(std::launch::async, [&] { return second.join(first.ticket()); });
  must(first.join(second.ticket()));
  must(joined.get());
}

void TenantPair::request(std::uint32_t word, std::uint32_t lane) const {
  write_flag(first.doorbells().for_rank[lane].freed, 0);
  write_flag(second.doorbells().for_rank[lane].filled, 0);
  write_flag(second.doorbells().for_broker[lane].freed, 1);
  write_flag(first.doorbells().for_broker[lane].filled, word);
}

void TenantPair::expect_copy(Extent extent, std::uint32_t lane) const {
  const Bytes sent = first.fill_slots_at_random();
  Bytes expected = second.fill_slots_at_random();
  std::copy_n(sent.begin() + kTenantBox + extent.begin, extent.end - extent.begin,
              expected.begin() + extent.begin);
  request(extent.pack(), lane);
  ASSERT_TRUE(eventually([&] {
    return read_flag(second.doorbells().for_rank[lane].filled) == 1 &&
           read_flag(first.doorbells().for_rank[lane].freed) == 1;
  }));
  EXPECT_TRUE(second.read_slots() == expected);
  EXPECT_TRUE(first.read_slots() == sent);
}

}  // namespace gangway::test
