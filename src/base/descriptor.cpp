#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "base/bytes.h"

namespace gangway {

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Result<Descriptor> Descriptor::adopt(int returned, std::string_view action) {
  GW_TRY(check_errno(returned, action));
  return Descriptor(returned);
}

Result<Bell> Bell::create() {
  GW_ASSIGN(auto event, Descriptor::adopt(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
  return Bell(std::move(event));
}

void Bell::ring() const { ::eventfd_write(event_.get(), 1); }

void Bell::silence() const {
  eventfd_t rings = 0;
  ::eventfd_read(event_.get(), &rings);
}

bool poll_until(std::span<pollfd> watched, Deadline deadline) {
  while (::poll(watched.data(), watched.size(), milliseconds_until(deadline)) <= 0) {
    if (passed(deadline)) return false;
  }
  return true;
}

bool poll_until(pollfd watched, Deadline deadline) {
  return poll_until(std::span(&watched, 1), deadline);
}

std::optional<std::string> read_small_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 4 * kKiB> block{};
  while (content.size() < kMiB) {
    const ssize_t got = ::read(file.get(), block.data(), block.size());
    if (got == 0) return content;
    if (got < 0 && errno != EINTR) break;
    if (got > 0) content.append(block.data(), static_cast<std::size_t>(got));
  }
  return std::nullopt;
}

}  // namespace gangway
