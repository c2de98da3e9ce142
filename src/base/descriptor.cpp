#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/bytes.h"
#include "base/fork.h"
#include "base/interruption.h"
#include "base/standard_descriptors.h"

namespace gangway {

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  if (generation_ == 0) {
    ::close(number_);
  } else if (generation_ == fork_generation()) {
    const auto lock = hold_off_forks();
    stop_closing_in_children(number_);
    ::close(number_);
  }
}

Result<Descriptor> Descriptor::adopt(int returned, std::string_view action) {
  GW_TRY(check_errno(returned, action));
  return Descriptor(returned);
}

Result<Descriptor> Descriptor::adopt_privately(const std::function<int()>& open,
                                               std::string_view action) {
  const auto lock = hold_off_forks();
  const StandardDescriptorGuard guard;
  GW_ASSIGN(Descriptor descriptor, adopt(open(), action));
  close_in_children(descriptor.number_);
  descriptor.generation_ = fork_generation();
  return descriptor;
}

Result<WakeFd> WakeFd::create() {
  GW_ASSIGN(auto event, Descriptor::adopt_privately(
                            [] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }, "eventfd"));
  return WakeFd(std::move(event));
}

void WakeFd::wake() const { ::eventfd_write(event_.get(), 1); }

void WakeFd::clear() const {
  eventfd_t rings = 0;
  ::eventfd_read(event_.get(), &rings);
}

bool poll_until(std::span<pollfd> watched, Deadline deadline) {
  std::vector<pollfd> all(watched.begin(), watched.end());
  if (const Interruption* interruption = Interruption::current()) {
    all.push_back(interruption->watch());
  }
  while (::poll(all.data(), all.size(), milliseconds_until(deadline)) <= 0 && !passed(deadline)) {
  }
  std::copy_n(all.begin(), watched.size(), watched.begin());
  return std::ranges::any_of(watched, [](const pollfd& polled) { return polled.revents != 0; });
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
