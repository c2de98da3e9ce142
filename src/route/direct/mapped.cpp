#include <map>
#include <mutex>

#include "base/random.h"
#include "base/wire.h"
#include "cause/catalogue.h"
#include "cuda/virtual_memory.h"
#include "route/direct/direct.h"

// The methods that share an allocation of CUDA's virtual memory API.

namespace gangway {
namespace {

class MappedMethod : public Method {
 public:
  bool needs_open_gpus() const override { return true; }
  std::byte* inbox() const override { return inbox_.get(); }
  std::byte* outbox() const override { return outbox_.get(); }

 protected:
  Result<cuda::Allocation> create_inbox(const Pair& pair, std::size_t bytes, int handle_types) {
    return pair.gpu->allocate_shareable(bytes, handle_types, inbox_);
  }

  Status map_outbox(const Pair& pair, const cuda::Allocation& allocation, std::size_t bytes) {
    GW_ASSIGN(outbox_, cuda::map_allocation(allocation, bytes, pair.gpu->context().device)
                           .map_error(access_refusal));
    return {};
  }

 private:
  cuda::Mapping inbox_;
  cuda::Mapping outbox_;
};

class DescriptorMethod final : public MappedMethod {
 public:
  const char* name() const override { return "descriptor handle"; }

  Result<Offer> offer(const Pair& pair, std::size_t bytes) override {
    GW_TRY(require_unix_socket(pair));
    GW_ASSIGN(auto descriptor, create_inbox(pair, bytes, cuda::kHandleDescriptor)
                                   .and_then(cuda::export_allocation)
                                   .map_error(gpu_refusal));
    return Offer{"", std::move(descriptor)};
  }

  Status accept(const Pair& pair, const Offer& offer, std::size_t bytes) override {
    const auto allocation = cuda::import_allocation(offer.descriptor);
    if (!allocation) return fail(mapping_refusal(pair.self, pair.other, allocation.error()));
    return map_outbox(pair, *allocation, bytes);
  }
};

// The one method that the driver allows for a GPU that is withheld.
class FabricMethod final : public MappedMethod {
 public:
  const char* name() const override { return "fabric handle"; }
  bool needs_open_gpus() const override { return false; }

  Result<Offer> offer(const Pair& pair, std::size_t bytes) override {
    if (!pair.self.gpu->holds_imex_channel) return fail(cause::kImexChannelMissing, "it has none");
    // A fabric handle can be imported only while its allocation's own handle is held.
    GW_ASSIGN(allocation_, create_inbox(pair, bytes, cuda::kHandleFabric).map_error(gpu_refusal));
    GW_ASSIGN(const auto handle, cuda::export_to_fabric(allocation_).map_error(gpu_refusal));
    return Offer{wire::encode(handle), {}};
  }

  Status accept(const Pair& pair, const Offer& offer, std::size_t bytes) override {
    GW_ASSIGN(const auto handle, wire::decode<cuda::FabricHandle>(offer.handle));
    const auto allocation = cuda::import_from_fabric(handle);
    if (allocation) return map_outbox(pair, *allocation, bytes);
    const Error& error = allocation.error();
    return fail(error.native == cuda::kErrorNotPermitted
                    ? refusal(cause::kImexChannelMissing, error)
                    : mapping_refusal(pair.self, pair.other, error));
  }

 private:
  cuda::Allocation allocation_;
};

// Allocations on offer within this process. Peers name them by ticket, never by address.
class Shelf {
 public:
  static Shelf& instance() {
    static Shelf shelf;
    return shelf;
  }

  std::string put(const std::shared_ptr<const cuda::Allocation>& allocation) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    return entries_.emplace(hex(random_bytes<16>()), allocation).first->first;
  }

  std::shared_ptr<const cuda::Allocation> take(const std::string& ticket) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.extract(ticket);
    return entry ? entry.mapped().lock() : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const cuda::Allocation>> entries_;
};

class SameProcessMethod final : public MappedMethod {
 public:
  const char* name() const override { return "same process"; }

  Result<Offer> offer(const Pair& pair, std::size_t bytes) override {
    GW_ASSIGN(auto allocation, create_inbox(pair, bytes, cuda::kHandleNone).map_error(gpu_refusal));
    allocation_ = std::make_shared<const cuda::Allocation>(std::move(allocation));
    return Offer{Shelf::instance().put(allocation_), {}};
  }

  Status accept(const Pair& pair, const Offer& offer, std::size_t bytes) override {
    const auto allocation = Shelf::instance().take(offer.handle);
    if (!allocation) return fail(cause::kGpuSharingFailed, "the peer is not in this process");
    return map_outbox(pair, *allocation, bytes);
  }

 private:
  std::shared_ptr<const cuda::Allocation> allocation_;
};

}  // namespace

std::unique_ptr<Method> make_descriptor_method() { return std::make_unique<DescriptorMethod>(); }
std::unique_ptr<Method> make_fabric_method() { return std::make_unique<FabricMethod>(); }
std::unique_ptr<Method> make_same_process_method() { return std::make_unique<SameProcessMethod>(); }

}  // namespace gangway
