#include "execute/cpu/executor.h"

#include <algorithm>

#include "execute/cpu/fifo_slots.h"
#include "execute/cpu/primitives.h"
#include "execute/flush_list.h"

namespace gangway {
namespace {

// A futex has one word, so the other FIFOs of a batch are not watched during a sleep.
constexpr auto kLongestNap = std::chrono::milliseconds(1);
constexpr std::size_t kOneShotBytes = 32 * kKiB;

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const ByScope<std::optional<Channels>>& channels, const Selector& selector,
              Waiter waiter)
      : Executor(selector), waiter_(std::move(waiter)) {
    for (const Scope scope : kAllScopes) {
      if (!channels[scope]) continue;
      primitives_[scope].emplace(*channels[scope], waiter_);
      flushes_.add_scope(scope, *channels[scope]);
      for (const ChannelView& view : channels[scope]->views) waiter_.add(view.signals.progress);
    }
  }

  Status run(const Task& task) override {
    for (const Call& call : task.calls) {
      for (const Stage& stage : selector().select(call.collective)) {
        const StageCall bound(stage, call, selector().ranks());
        std::uint32_t& tag = tags_[history_of(stage.scope)];
        tag = next_tag(tag, bound.signature);
        flushes_.note_use_of(stage.scope);
        GW_TRY(primitives_[stage.scope]->run(bound, tag));
      }
    }
    for (const auto& [to, from, bytes] : task.batch.copies) std::memmove(to, from, bytes);
    GW_TRY(run_fifos(task.batch));
    return waiter_.proxies.empty() ? Status() : flush(flushes_.take(task.batch));
  }

  Result<bool> finishes_by(Deadline /*deadline*/) override { return true; }
  void abort() override {}

 private:
  Status run_fifos(const SendRecvBatch& batch) {
    for (ProxyProgress* progress : batch.proxies) waiter_.add(progress);
    collect_iterators(batch.works, batch.messages.data(), iterators_);
    CpuWait& long_wait = waiter_.long_wait;
    while (!iterators_.empty()) {
      bool moved = false;
      for (SlotIterator& iterator : iterators_) {
        const Turn turn = take_turn(iterator);
        if (turn == Turn::kMismatch) return long_wait.report_mismatch(iterator.peer());
        moved |= turn == Turn::kMoved;
      }
      waiter_.advance_proxies();
      std::erase_if(iterators_, std::mem_fn(&SlotIterator::done));
      // The earliest chunk is the likeliest to come next.
      const auto next = std::ranges::min_element(iterators_, {}, &SlotIterator::buffer);
      if (moved || waiter_.await(next->own_flag(), 1, kLongestNap)) {
        long_wait.end_wait();
      } else {
        GW_TRY(long_wait.keep_waiting_for(iterators_, [](const SlotIterator& iterator) {
          return read_flag(iterator.own_flag()) != 0 ? -1 : iterator.peer();
        }));
      }
    }
    return {};
  }

  Status flush(std::span<const Flush> links) {
    for (const Flush& link : links) write_flag(link.signals->requested, 1);
    for (; !links.empty(); links = links.subspan(1)) {
      Signal& done = links.front().signals->done;
      while (!waiter_.await(done, 1, kTimeBetweenChecks)) {
        GW_TRY(waiter_.long_wait.keep_waiting_for(links, [](const Flush& link) {
          return read_flag(link.signals->done) != 0 ? -1 : link.rank;
        }));
      }
      waiter_.long_wait.end_wait();
      write_flag(done, 0);
    }
    return {};
  }

  Waiter waiter_;
  ByScope<std::optional<CpuPrimitives>> primitives_;
  std::array<std::uint32_t, kHistories> tags_{};
  std::vector<SlotIterator> iterators_;
  FlushList flushes_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(const ByScope<std::optional<Channels>>& channels,
                                            Selector selector, Waiter waiter) {
  for (const Scope scope : kAllScopes) {
    if (!channels[scope]) continue;
    selector.add_scope(scope, channels[scope]->neighbourhood, channels[scope]->traits.medium,
                       {kOneShotBytes});
  }
  return std::make_unique<CpuExecutor>(channels, selector, std::move(waiter));
}

}  // namespace gangway
