#pragma once

#include <atomic>
#include <memory>
#include <thread>

namespace gangway::ucx {

// NIXL's progress thread never sleeps, and makes system calls while it holds the worker's lock,
// which the program needs for each operation of a list. This keeps that thread out of the worker
// while another is posting to it.
class Burst {
 public:
  // Both under the worker's lock.
  void note_post() {
    posts_->store(posts_->load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    poster_ = std::this_thread::get_id();
  }
  void note_arm();

  // Once ucp_worker_arm has returned, and so without that lock.
  static void wait_for_end();

 private:
  const std::shared_ptr<std::atomic<std::uint64_t>> posts_ =
      std::make_shared<std::atomic<std::uint64_t>>();
  std::uint64_t posts_at_arm_ = 0;
  std::thread::id poster_;
};

}  // namespace gangway::ucx
