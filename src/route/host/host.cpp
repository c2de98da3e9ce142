#include "route/host/host.h"

#include "route/host/host_box.h"

namespace gangway {
namespace {

class MemfdMethod final : public Method {
 public:
  const char* name() const override { return "sealed memfd"; }

  Result<Offer> offer(const Pair& pair, std::size_t bytes) override {
    GW_ASSIGN(auto memory, create_sealed_memory(bytes).map_error(host_refusal));
    GW_TRY(inbox_.open(memory, bytes, pair.gpu != nullptr).map_error(host_refusal));
    return Offer{"", std::move(memory)};
  }

  Status accept(const Pair& pair, const Offer& offer, std::size_t bytes) override {
    return outbox_.open(offer.descriptor, bytes, pair.gpu != nullptr).map_error(host_refusal);
  }

  std::byte* inbox() const override { return inbox_.address(); }
  std::byte* outbox() const override { return outbox_.address(); }

  Flags flags(std::size_t offset) const override {
    Flags flags = Method::flags(offset);
    flags.own_on_cpu = &signal_row(inbox_.on_cpu() + offset, 0);
    return flags;
  }

 private:
  HostBox inbox_;
  HostBox outbox_;
};

}  // namespace

Result<std::vector<std::unique_ptr<Method>>> host_methods(const Pair& pair) {
  GW_TRY(require_one_machine(pair));
  GW_TRY(require_unix_socket(pair));
  std::vector<std::unique_ptr<Method>> methods;
  methods.push_back(std::make_unique<MemfdMethod>());
  return methods;
}

}  // namespace gangway
