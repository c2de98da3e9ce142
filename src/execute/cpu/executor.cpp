#include "execute/cpu/executor.h"

#include <atomic>

#include "execute/cpu/move.h"
#include "execute/cpu/signalling.h"
#include "execute/interpreter.h"

namespace gangway {
namespace {

constexpr std::uint32_t kCpuSlots = 4;
constexpr std::size_t kOneShotBytes = 32 * kKiB;
constexpr auto kTimeBetweenChecks = std::chrono::milliseconds(100);

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Channels& channels, PeerCheck check_peer)
      : channels_(channels),
        layout_{.slots = kCpuSlots,
                .bulk_slot_bytes =
                    static_cast<std::uint32_t>((channels.inbox_bytes - kSignalBytes) / kCpuSlots)},
        crowded_(channels.neighbourhood.ranks() > usable_cores()),
        check_peer_(std::move(check_peer)) {}

  Status run(const Call& call) override {
    const Neighbourhood& neighbourhood = channels_.neighbourhood;
    const Plan plan = plan_for(call.collective, neighbourhood,
                               goal_for(call.collective, neighbourhood, kOneShotBytes));
    const Work work = work_of(call, neighbourhood, plan, {.slot_bytes = layout_.bulk_slot_bytes});
    reduction_ = work.reduction;
    interpret(work, plan, 0, *this);
    return status_;
  }

  Result<bool> finishes_by(Deadline /*deadline*/) override { return true; }
  void abort() override { aborted_ = true; }

  bool acquire(Traffic traffic) {
    const Ports& ports = channels_.ports;
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      if (!wait(port, signal_row(ports.inbox[port], 0).filled, received_[port] + 1)) return false;
      slots_.from[port] = layout_.slot(ports.inbox[port], Protocol::kBulk, 0, received_[port]);
    }
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      const std::uint32_t freed = layout_.freed_before(sent_[port]);
      if (!wait(port, signal_row(ports.inbox[port], 0).freed, freed)) return false;
      slots_.to[port] = layout_.slot(ports.outbox[port], Protocol::kBulk, 0, sent_[port]);
    }
    return true;
  }

  void move(const Move& move) const { move_on_cpu(move, slots_, reduction_); }

  bool release(Traffic traffic) {
    for (unsigned rest = traffic.sends; rest != 0;) {
      const int port = take_port(rest);
      post(signal_row(channels_.ports.outbox[port], 0).filled, ++sent_[port]);
    }
    for (unsigned rest = traffic.receives; rest != 0;) {
      const int port = take_port(rest);
      post(signal_row(channels_.ports.outbox[port], 0).freed, ++received_[port]);
    }
    return true;
  }

 private:
  bool wait(int port, Signal& signal, std::uint32_t wanted) {
    // A peer may signal and then leave, so the signal gets one more look after bad news.
    Status news;
    while (!await(signal, wanted, crowded_, kTimeBetweenChecks)) {
      if (!news) {
        status_ = news;
        return false;
      }
      news = aborted_ ? Status(aborted()) : check_peer_(port);
    }
    return true;
  }

  const Channels channels_;
  const Layout layout_;
  const bool crowded_;
  const PeerCheck check_peer_;
  std::array<std::uint32_t, kMaxPorts> received_{};
  std::array<std::uint32_t, kMaxPorts> sent_{};
  Slots slots_{};
  Reduction reduction_;
  Status status_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(const Channels& channels, PeerCheck check_peer) {
  return std::make_unique<CpuExecutor>(channels, std::move(check_peer));
}

}  // namespace gangway
