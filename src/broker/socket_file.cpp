#include "broker/socket_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "route/relay/client.h"

namespace gangway::broker {
namespace {

std::optional<struct stat> entry_at(const SocketAddress& address) {
  struct stat entry {};
  if (::fstatat(address.directory.get(), address.file.c_str(), &entry, AT_SYMLINK_NOFOLLOW) != 0) {
    return std::nullopt;
  }
  return entry;
}

Status make_way(const std::string& directory, const SocketAddress& address) {
  const auto entry = entry_at(address);
  if (!entry) return {};
  const std::string path = text("{}/{}", directory, address.file);
  if (!S_ISSOCK(entry->st_mode)) return fail(Code::kSystem, "{} is there, and is no socket", path);
  if (!is_abandoned(address)) {
    const auto other = ask_for_report({directory}, after(kHandshakeTime));
    // One of another version cannot say whether it drains, and being replaced does it no harm.
    const bool is_leaving =
        other ? other->draining : other.error().cause == &cause::kBrokerVersionMismatch;
    if (!is_leaving) return fail(Code::kSystem, "another broker is running at {}", path);
  }
  return check_errno(::unlinkat(address.directory.get(), address.file.c_str(), 0),
                     text("removing {}", path));
}

}  // namespace

Result<Report> ask_for_report(const std::vector<std::string>& directories, Deadline deadline) {
  GW_ASSIGN(const auto client, BrokerClient::connect(deadline, directories));
  return client.ask({.kind = BrokerRequest::kReport}, deadline).and_then(wire::decode<Report>);
}

Result<SocketFile> SocketFile::open(const std::string& directory) {
  std::error_code error;
  if (std::filesystem::create_directories(directory, error)) ::chmod(directory.c_str(), 0755);
  if (error) {
    return fail(Code::kSystem, "cannot make {}: {}. Choose another with --dir", directory,
                error.message());
  }
  SocketFile socket_file;
  GW_ASSIGN(socket_file.address_, file_address(directory, kBrokerSocketFile));
  const SocketAddress& address = socket_file.address_;
  GW_TRY(make_way(directory, address));
  GW_ASSIGN(auto listener, open_socket(AF_UNIX));
  // Clients may run under any uid. The directory decides who gets this far.
  const mode_t mask = ::umask(0111);
  const Status bound = check_errno(::bind(listener.get(), address.get(), address.size),
                                   text("making a socket in {}", directory));
  ::umask(mask);
  if (!bound) return fail(Code::kSystem, "{}. Choose another with --dir", bound.error().detail);
  GW_TRY(check_errno(::listen(listener.get(), SOMAXCONN), "listen"));
  if (const auto entry = entry_at(address)) socket_file.inode_ = entry->st_ino;
  socket_file.listener_ = std::move(listener);
  return socket_file;
}

SocketFile::~SocketFile() {
  const auto entry = listener_ ? entry_at(address_) : std::nullopt;
  if (entry && entry->st_ino == inode_) {
    ::unlinkat(address_.directory.get(), address_.file.c_str(), 0);
  }
}

}  // namespace gangway::broker
