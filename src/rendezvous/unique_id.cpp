#include "rendezvous/unique_id.h"

#include <sodium.h>

#include <algorithm>

#include "base/settings.h"
#include "base/wire.h"
#include "cause/catalogue.h"

namespace gangway {
namespace {

struct Fields {
  Magic magic = kMagic;
  std::uint32_t version = kProtocolVersion;
  Key key{};
  SocketName name{};
  std::uint16_t port = 0;
  bool preset = false;
  std::array<std::uint8_t, 73> hosts{};  // Separated by commas, padded with zeros.

  static auto fields(auto& self) {
    return std::tie(self.magic, self.version, self.key, self.name, self.port, self.preset,
                    self.hosts);
  }
};

template <class Bytes>
Bytes digest(const std::string& message) {
  std::array<std::uint8_t, crypto_generichash_BYTES> hash{};
  crypto_generichash(hash.data(), hash.size(),
                     reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                     nullptr, 0);
  Bytes bytes{};
  std::copy_n(hash.begin(), bytes.size(), bytes.begin());
  return bytes;
}

}  // namespace

PackedId UniqueId::pack() const {
  Fields fields{.key = key, .name = root.name, .port = root.port, .preset = preset};
  std::string hosts;
  for (const std::string& host : root.hosts) {
    const std::string longer = hosts.empty() ? host : text("{},{}", hosts, host);
    if (longer.size() <= fields.hosts.size()) hosts = longer;
  }
  std::ranges::copy(hosts, fields.hosts.begin());
  PackedId packed{};
  wire::encode(fields).copy(packed.data(), packed.size());
  return packed;
}

bool UniqueId::is_gangways(const PackedId& packed) {
  return std::equal(kMagic.begin(), kMagic.end(), packed.begin());
}

Result<UniqueId> UniqueId::unpack(const PackedId& packed) {
  GW_ASSIGN(const auto fields, wire::decode<Fields>({packed.data(), packed.size()}));
  if (!is_gangways(packed)) {
    return fail(cause::kForeignId, "{}",
                packed == PackedId{} ? "it is all zeros" : "it may come from NCCL itself");
  }
  if (fields.version != kProtocolVersion) {
    return fail(cause::kVersionMismatch, "the id has version {} and this rank {}", fields.version,
                kProtocolVersion);
  }
  const std::string hosts(fields.hosts.begin(), std::ranges::find(fields.hosts, 0));
  UniqueId id{fields.key, {fields.name, fields.port, split(hosts, ',')}, fields.preset};
  if (id.preset && id.root.hosts.empty()) {
    // A name as long as a Kubernetes service's does not fit, but is in every rank's environment.
    if (const auto own = from_address(setting::kCommId.value(), "")) {
      id.root.hosts = own->root.hosts;
    }
  }
  return id;
}

Result<UniqueId> UniqueId::from_address(const std::string& address, const std::string& secret) {
  const auto parsed = parse_host_and_port(address);
  if (!parsed || parsed->host.empty()) {
    return fail(Code::kInvalidArgument,
                "NCCL_COMM_ID={} is not HOST:PORT or [IPV6]:PORT with a port from 1 to 65535",
                address);
  }
  const auto& [host, port] = *parsed;
  // Jobs that differ in any of these can share a directory. The key leaves the host out, so ranks
  // that spell it differently still meet over TCP.
  return UniqueId{
      digest<Key>("gangway key " + secret),
      {digest<SocketName>(text("gangway socket {} {} {}", host, port, secret)), port, {host}},
      true};
}

}  // namespace gangway
