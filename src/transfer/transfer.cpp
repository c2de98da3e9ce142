#include "transfer/transfer.h"

#include <algorithm>
#include <bit>

#include "base/settings.h"
#include "base/transport_list.h"

namespace gangway::transfer {

Result<bool> is_enabled() {
  GW_TRY(setting::kMode.chosen());
  return offers_transfers();
}

bool may_fall_back() {
  const auto required = setting::kRequire.chosen();
  return required && (required->empty() || std::ranges::count(*required, "net") > 0);
}

Result<std::unique_ptr<Registration>> Registration::create(std::byte* address, std::size_t bytes) {
  GW_ASSIGN(const cuda::Context context, cuda::context_of(address));
  GW_ASSIGN(Agent* const agent, Agent::of(context));
  return std::make_unique<Registration>(*agent, address, bytes);
}

Registration::~Registration() {
  if (region_ && !agent_.is_inherited()) agent_.registry().remove(*region_);
}

Result<MemoryKey> Registration::key() {
  GW_ASSIGN(const auto allocation, cuda::allocation_at(address_));
  const std::lock_guard lock(mutex_);
  if (!region_ || allocation.id != allocation_id_) {
    if (region_) agent_.registry().remove(*std::exchange(region_, std::nullopt));
    GW_ASSIGN(const RegionInfo region, describe_in(allocation));
    region_ = agent_.registry().add(region);
    allocation_id_ = allocation.id;
  }
  return agent_.key_of(*region_);
}

// Memory without a handle goes through slots.
Result<RegionInfo> Registration::describe_in(const cuda::AllocationInfo& allocation) const {
  RegionInfo region{std::bit_cast<std::uint64_t>(address_), bytes_};
  GW_ASSIGN(const auto shared, setting::kShare.chosen());
  if (shared.front() == "slots" || !allocation.has_legacy_ipc ||
      !allocation.holds(address_, bytes_))
    return region;
  const cuda::SetupScope scope(agent_.gpu().context().handle);
  if (cuda::IpcHandle handle{}; GW_CUDA(cuIpcGetMemHandle, &handle, allocation.start)) {
    region.handle = handle;
    region.offset = address_ - allocation.start;
  }
  return region;
}

Result<RemoteMemory> RemoteMemory::attach(Agent& agent, const MemoryKey& key) {
  GW_ASSIGN(auto attached, agent.attach(key));
  return RemoteMemory(agent, std::move(attached));
}

Queue::Queue(const RemoteMemory& memory, std::shared_ptr<Wakeup> wakeup)
    : agent_(memory.agent()),
      initiator_(memory.attached_.initiator),
      state_(std::make_shared<QueueState>(std::move(wakeup))) {
  initiator_->add(state_);
}

Queue::~Queue() {
  if (agent_.is_inherited()) return;
  state_->cancel();
  if (state_->is_finished()) return;
  initiator_->wake();
  state_->wait_until_released();
}

void Queue::post(const RemoteMemory& memory, Direction direction, const Operation& operation) {
  state_->post(memory.attached_.region, direction, operation);
  initiator_->wake();
}

}  // namespace gangway::transfer
