#include "base/wire.h"
#include "route/direct/direct.h"

// A legacy IPC handle is plain bytes, so it joins ranks that share nothing but a network.

namespace gangway {
namespace {

class LegacyIpcMethod final : public Method {
 public:
  const char* name() const override { return "legacy IPC handle"; }
  bool needs_open_gpus() const override { return true; }

  Result<Offer> offer(const Pair& pair, std::size_t bytes) override {
    return share(pair, bytes).map_error(gpu_refusal);
  }

  Status accept(const Pair& pair, const Offer& offer, std::size_t /*bytes*/) override {
    GW_ASSIGN(const auto handle, wire::decode<cuda::IpcHandle>(offer.handle));
    cuda::Address address = nullptr;
    const Status opened = GW_CUDA(cuIpcOpenMemHandle, &address, handle, cuda::kIpcLazyPeerAccess);
    if (!opened) return fail(legacy_refusal(pair.self, pair.other, opened.error()));
    outbox_.reset(address);
    return {};
  }

  std::byte* inbox() const override { return inbox_.get(); }
  std::byte* outbox() const override { return outbox_.get(); }

 private:
  // A handle opens whole 2 MiB blocks. An inbox fills its blocks, so no other data is exposed.
  Result<Offer> share(const Pair& pair, std::size_t bytes) {
    GW_ASSIGN(inbox_, pair.gpu->allocate_zeroed(bytes));
    cuda::IpcHandle handle{};
    GW_TRY(GW_CUDA(cuIpcGetMemHandle, &handle, inbox()));
    return Offer{wire::encode(handle), {}};
  }

  cuda::DeviceMemory inbox_;
  cuda::IpcMapping outbox_;
};

}  // namespace

std::unique_ptr<Method> make_legacy_ipc_method() { return std::make_unique<LegacyIpcMethod>(); }

}  // namespace gangway
