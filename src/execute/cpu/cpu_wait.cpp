#include "execute/cpu/cpu_wait.h"

#include <thread>

#include "execute/executor.h"

namespace gangway {

CpuWait::CpuWait(HostStatus host_status, int ranks, PeerCheck check_peer)
    : host_status_(host_status), check_peer_(std::move(check_peer)) {
  for (std::vector<int>* list : {&missing_, &awaited_, &given_up_}) list->reserve(ranks);
}

Status CpuWait::ask_after_missing() {
  if (read_word(host_status_.aborted()) != 0) return aborted();
  for (const int rank : awaited_) {
    if (std::ranges::count(missing_, rank) == 0)
      write_word(host_status_.awaited(rank), HostStatus::kNone);
  }
  for (const int rank : missing_) {
    if (std::ranges::count(awaited_, rank) == 0)
      write_word(host_status_.awaited(rank), HostStatus::kBegun);
  }
  awaited_.swap(missing_);
  for (const int rank : awaited_) {
    Status news = check_peer_(rank);
    if (news) continue;
    // A peer may signal and then leave, so its signal gets one more look after bad news.
    if (std::ranges::count(given_up_, rank) > 0) return news;
    given_up_.push_back(rank);
  }
  return {};
}

void CpuWait::end_wait() {
  for (const int rank : awaited_) write_word(host_status_.awaited(rank), HostStatus::kNone);
  awaited_.clear();
  given_up_.clear();
}

Failure CpuWait::report_mismatch(int rank) {
  end_wait();
  write_word(host_status_.mismatch(), rank + 1);
  for (; read_word(host_status_.aborted()) == 0;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    // No rank is at fault for leaving now.
    if (Status news = check_peer_(-1); !news) return fail(news.error());
  }
  return aborted();
}

}  // namespace gangway
