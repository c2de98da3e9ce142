#include "rendezvous/unique_id.h"

#include <arpa/inet.h>
#include <sodium.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/settings.h"
#include "base/wire.h"

namespace gangway {
namespace {

struct Fields {
  Magic magic = kMagic;
  std::uint32_t version = kProtocolVersion;
  Key key{};
  SocketName name{};
  std::uint16_t port = 0;
  bool preset = false;
  std::array<std::uint8_t, 73> hosts{};  // As pack_host() gives them, padded with zeros.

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

// Any local user can list the socket's name, and whoever poses as the root gets a proof of the key.
// Both can be used to test guesses at the secret, so each guess is made to cost a run of Argon2id.
template <class Bytes>
Result<Bytes> derive(const std::string& purpose, const std::string& secret) {
  constexpr unsigned kPasses = 2;
  constexpr std::size_t kMemory = 19 * kMiB;
  if (secret.empty()) return digest<Bytes>(purpose);
  const auto salt = digest<std::array<std::uint8_t, crypto_pwhash_SALTBYTES>>(purpose);
  std::array<unsigned char, sizeof(Key)> stretched{};
  if (sodium_init() < 0 ||
      crypto_pwhash(stretched.data(), stretched.size(), secret.data(), secret.size(), salt.data(),
                    kPasses, kMemory, crypto_pwhash_ALG_ARGON2ID13) != 0) {
    return fail_errno("deriving a key from GANGWAY_SECRET", ENOMEM);
  }
  return digest<Bytes>({stretched.begin(), stretched.end()});
}

// In place of a name's length.
constexpr std::uint8_t kIpv4 = 0xf4;
constexpr std::uint8_t kIpv6 = 0xf6;

std::string pack_host(const std::string& host) {
  std::array<char, sizeof(in6_addr)> raw{};
  if (::inet_pton(AF_INET, host.c_str(), raw.data()) == 1) {
    return static_cast<char>(kIpv4) + std::string(raw.data(), sizeof(in_addr));
  }
  if (::inet_pton(AF_INET6, host.c_str(), raw.data()) == 1) {
    return static_cast<char>(kIpv6) + std::string(raw.data(), raw.size());
  }
  return static_cast<char>(host.size()) + host;
}

std::vector<std::string> unpack_hosts(std::span<const std::uint8_t> rest) {
  std::vector<std::string> hosts;
  while (!rest.empty() && rest[0] != 0) {
    const std::uint8_t kind = rest[0];
    const std::size_t size = kind == kIpv4   ? sizeof(in_addr)
                             : kind == kIpv6 ? sizeof(in6_addr)
                                             : kind;
    if (size >= rest.size()) break;
    std::string& host = hosts.emplace_back(&rest[1], &rest[1] + size);
    if (std::array<char, INET6_ADDRSTRLEN> spelled{}; size != kind) {
      host =
          ::inet_ntop(kind == kIpv4 ? AF_INET : AF_INET6, &rest[1], spelled.data(), spelled.size());
    }
    rest = rest.subspan(1 + size);
  }
  return hosts;
}

}  // namespace

PackedId UniqueId::pack() const {
  Fields fields{.key = key, .name = root.name, .port = root.port, .preset = preset};
  std::string hosts;
  for (const std::string& host : root.hosts) {
    const std::string longer = hosts + pack_host(host);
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
  UniqueId id{fields.key, {fields.name, fields.port, unpack_hosts(fields.hosts)}, fields.preset};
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
  GW_ASSIGN(const auto key, derive<Key>("gangway key", secret));
  GW_ASSIGN(const auto name, derive<SocketName>(text("gangway socket {} {}", host, port), secret));
  return UniqueId{key, {name, port, {host}}, true};
}

}  // namespace gangway
