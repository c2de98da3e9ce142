#include "execute/cpu/executor.h"

#include <algorithm>

#include "execute/cpu/machine.h"
#include "execute/cpu/strands.h"
#include "execute/flush_list.h"

namespace gangway {
namespace {

// A futex has one word, so the other pipes of an exchange are not heard during a sleep.
constexpr auto kLongestNap = std::chrono::milliseconds(1);

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const ByTeam<std::optional<Channels>>& channels, const Schedule& schedule,
              Waiter waiter)
      : schedule_(schedule), waiter_(std::move(waiter)) {
    for (std::size_t team = 0; team < kTeams; ++team) {
      if (!channels.at(team)) continue;
      machines_.at(team).emplace(*channels.at(team), waiter_);
      flushes_.add_team(static_cast<Team>(team), *channels.at(team));
      for (const Flags& flags : channels.at(team)->flags) waiter_.add(flags.courier);
    }
  }

  Status run(const Task& task) override {
    for (const Call& call : task.calls) {
      for (const Stage& stage : stages_of(call, schedule_)) {
        std::uint32_t& tag = tags_[history_of(stage.team)];
        tag = next_tag(tag, stage.signature);
        flushes_.note_use_of(stage.team);
        GW_TRY(machines_[stage.team]->run(stage, tag));
      }
    }
    for (const auto& [to, from, bytes] : task.exchange.copies) std::memmove(to, from, bytes);
    GW_TRY(run_flows(task.exchange));
    return waiter_.couriers.empty() ? Status() : flush(flushes_.take(task.exchange));
  }

  Result<bool> finishes_by(Deadline /*deadline*/) override { return true; }
  void abort() override {}

 private:
  Status run_flows(const Exchange& exchange) {
    for (Courier* courier : exchange.couriers) waiter_.add(courier);
    collect_strands(exchange.flows, exchange.messages.data(), strands_);
    CpuPatience& patience = waiter_.patience;
    while (!strands_.empty()) {
      bool moved = false;
      for (Strand& strand : strands_) {
        const Turn turn = take_turn(strand);
        if (turn == Turn::kMismatch) return patience.refuse(strand.peer());
        moved |= turn == Turn::kMoved;
      }
      waiter_.advance_couriers();
      std::erase_if(strands_, std::mem_fn(&Strand::done));
      // The earliest chunk is the likeliest to come next.
      const auto next = std::ranges::min_element(strands_, {}, &Strand::buffer);
      if (moved || waiter_.await(next->own_flag(), 1, kLongestNap)) {
        patience.end_wait();
      } else {
        GW_TRY(patience.lasts_for(strands_, [](const Strand& strand) {
          return read_flag(strand.own_flag()) != 0 ? -1 : strand.peer();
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
        GW_TRY(waiter_.patience.lasts_for(links, [](const Flush& link) {
          return read_flag(link.signals->done) != 0 ? -1 : link.rank;
        }));
      }
      waiter_.patience.end_wait();
      write_flag(done, 0);
    }
    return {};
  }

  const Schedule schedule_;
  Waiter waiter_;
  ByTeam<std::optional<CpuMachine>> machines_;
  std::array<std::uint32_t, kHistories> tags_{};
  std::vector<Strand> strands_;
  FlushList flushes_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(const ByTeam<std::optional<Channels>>& channels,
                                            const Schedule& schedule, Waiter waiter) {
  return std::make_unique<CpuExecutor>(channels, schedule, std::move(waiter));
}

}  // namespace gangway
