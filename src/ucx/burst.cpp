#include "ucx/burst.h"

#include <utility>

#include "base/deadline.h"

namespace gangway::ucx {
namespace {

constexpr auto kPauseThatEndsIt = std::chrono::microseconds(10);
constexpr auto kLongestWait = std::chrono::milliseconds(2);

thread_local std::shared_ptr<const std::atomic<std::uint64_t>> awaited_posts;

}  // namespace

void Burst::note_arm() {
  const bool has_news = std::exchange(posts_at_arm_, posts_->load()) != posts_->load();
  if (has_news && poster_ != std::this_thread::get_id()) awaited_posts = posts_;
}

void Burst::wait_for_end() {
  const auto posts = std::exchange(awaited_posts, nullptr);
  if (!posts) return;
  const Deadline limit = after(kLongestWait);
  for (std::uint64_t seen = 0; seen != *posts && !passed(limit);) {
    seen = *posts;
    for (const Deadline next = after(kPauseThatEndsIt); !passed(next);) std::this_thread::yield();
  }
}

}  // namespace gangway::ucx
