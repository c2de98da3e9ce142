#include "execute/cpu/patience.h"

#include <algorithm>
#include <thread>

#include "execute/executor.h"

namespace gangway {

Status CpuPatience::lasts_for(std::vector<int> ranks) {
  if (read_word(board_.aborted()) != 0) return aborted();
  for (const int rank : awaited_) {
    if (std::ranges::count(ranks, rank) == 0) write_word(board_.awaited(rank), Board::kNone);
  }
  for (const int rank : ranks) {
    if (std::ranges::count(awaited_, rank) == 0) write_word(board_.awaited(rank), Board::kBegun);
  }
  awaited_ = std::move(ranks);
  for (const int rank : awaited_) {
    Status news = check_peer_(rank);
    if (news) continue;
    // A peer may signal and then leave, so its signal gets one more look after bad news.
    if (std::ranges::count(given_up_, rank) > 0) return news;
    given_up_.push_back(rank);
  }
  return {};
}

void CpuPatience::note_progress() {
  for (const int rank : awaited_) write_word(board_.awaited(rank), Board::kNone);
  awaited_.clear();
  given_up_.clear();
}

Failure CpuPatience::refuse(int rank) {
  write_word(board_.mismatch(), rank + 1);
  for (; read_word(board_.aborted()) == 0;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    // No rank is at fault for leaving now.
    if (Status news = check_peer_(-1); !news) return fail(news.error());
  }
  return aborted();
}

}  // namespace gangway
