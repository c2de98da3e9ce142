#include "broker/direction.h"

#include <algorithm>

namespace gangway::broker {

Result<std::unique_ptr<Direction>> Direction::create(const Boxes& from, const Boxes& to) {
  std::unique_ptr<Direction> direction(new Direction(from, to));
  GW_ASSIGN(direction->stream_, cuda::create_stream());
  for (cuda::Event& event : direction->copied_) {
    GW_ASSIGN(event, cuda::create_event());
  }
  return direction;
}

bool Direction::advance() {
  bool moved = false;
  while (!in_flight_.empty() && finish_oldest()) moved = true;
  for (std::uint32_t lane = 0; lane < kMaxRelayLanes && status_ && !closing_; ++lane) {
    const Result<bool> started = start_if_due(lane);
    if (!started) status_ = fail(started.error());
    moved |= started.value_or(true);
  }
  return moved;
}

bool Direction::finish_oldest() {
  const std::uint32_t lane = in_flight_.front();
  const cuda::ResultCode result = cuda::driver().cuEventQuery(copied_[lane].get());
  if (result == cuda::kErrorNotReady) return false;
  in_flight_.pop_front();
  if (result == cuda::kSuccess) {
    write_flag(to_.doorbells->for_rank[lane].filled, 1);
    write_flag(from_.doorbells->for_rank[lane].freed, 1);
  } else {
    status_ = cuda::failure_of("a copy", result);
  }
  return true;
}

Result<bool> Direction::start_if_due(std::uint32_t lane) {
  Signal& request = from_.doorbells->for_broker[lane].filled;
  Signal& credit = to_.doorbells->for_broker[lane].freed;
  const std::uint32_t word = read_flag(request);
  if (word == 0 || std::ranges::count(in_flight_, lane) > 0) return false;
  const auto extent = Extent::unpack(word, from_.bytes);
  if (!extent) {
    return fail(Code::kInvalidArgument, "it asked for a copy beyond its slots ({:#x})", word);
  }
  if (read_flag(credit) == 0) return false;

  // The receiver has read the last one, or it would not have given credit.
  write_word(to_.doorbells->for_rank[lane].tags, read_word(from_.doorbells->for_broker[lane].tags));
  write_flag(request, 0);
  write_flag(credit, 0);
  const std::size_t bytes = extent->end - extent->begin;
  if (bytes > 0) {
    GW_TRY(GW_CUDA(cuMemcpyAsync, to_.inbox + extent->begin, from_.outbox + extent->begin, bytes,
                   stream_.get()));
  }
  GW_TRY(GW_CUDA(cuEventRecordWithFlags, copied_[lane].get(), stream_.get(), 0));
  in_flight_.push_back(lane);
  ++copies_;
  copied_bytes_ += bytes;
  return true;
}

}  // namespace gangway::broker
