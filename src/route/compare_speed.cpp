#include "route/compare_speed.h"

#include <algorithm>
#include <cmath>

namespace gangway {
namespace {

// Past the signals and the probe's pattern every box is zero, and copying leaves it so.
constexpr std::size_t kTimedOffset = 64 * kKiB;
constexpr std::size_t kMostTimedBytes = 4 * kMiB;
// The first may have to wake the broker, and any may wait for the other rank.
constexpr int kRelayRuns = 5;
constexpr int kHostRuns = 2;

template <class Copy>
Result<double> best_seconds(int runs, Copy copy) {
  double best = INFINITY;
  for (int run = 0; run < runs; ++run) {
    const auto start = Clock::now();
    GW_TRY(copy());
    best = std::min(best, seconds_since(start));
  }
  return best;
}

}  // namespace

Status compare_speed(const Pair& pair, Transport& relay, const Transport& host, std::size_t bytes) {
  const std::size_t timed = std::min(bytes - kTimedOffset, kMostTimedBytes);
  GW_ASSIGN(const double by_relay, best_seconds(kRelayRuns, [&] {
              return relay.proxy()->copy_and_wait({kTimedOffset, kTimedOffset + timed},
                                                  after(pair.probe_time));
            }));
  // One leg after the other. In a collective they overlap, so a relay has to lose by a wide margin,
  // and noise does not change the routes from run to run.
  const cuda::StreamHandle stream = pair.gpu->stream();
  GW_ASSIGN(const double by_host, best_seconds(kHostRuns, [&]() -> Status {
              std::byte* on_gpu = relay.outbox() + kTimedOffset;
              GW_TRY(GW_CUDA(cuMemcpyAsync, host.outbox() + kTimedOffset, on_gpu, timed, stream));
              GW_TRY(GW_CUDA(cuMemcpyAsync, on_gpu, host.inbox() + kTimedOffset, timed, stream));
              return cuda::finish(stream);
            }));
  if (by_relay <= by_host) return {};
  return fail(cause::kRelaySlower, "{} KiB took {:.0f} us by relay and {:.0f} us by host",
              timed / kKiB, by_relay * 1e6, by_host * 1e6);
}

}  // namespace gangway
