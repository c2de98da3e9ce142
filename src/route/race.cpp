#include "route/race.h"

#include <algorithm>
#include <cmath>

#include "cause/catalogue.h"

namespace gangway {
namespace {

// Past the signals and the probe's pattern every box is zero, and copying leaves it so.
constexpr std::size_t kRaceOffset = 64 * kKiB;
constexpr std::size_t kMostRacedBytes = 4 * kMiB;
// The first may have to wake the broker, and any may wait for the other rank.
constexpr int kRelayHeats = 5;
constexpr int kHostHeats = 2;

template <class Copy>
Result<double> best_seconds(int heats, Copy copy) {
  double best = INFINITY;
  for (int heat = 0; heat < heats; ++heat) {
    const auto start = Clock::now();
    GW_TRY(copy());
    best = std::min(best, seconds_since(start));
  }
  return best;
}

}  // namespace

Status race_against_host(const Pair& pair, Method& relay, const Method& host, std::size_t bytes) {
  const std::size_t raced = std::min(bytes - kRaceOffset, kMostRacedBytes);
  GW_ASSIGN(const double by_relay, best_seconds(kRelayHeats, [&] {
              return relay.proxy()->copy_and_wait({kRaceOffset, kRaceOffset + raced},
                                                  after(pair.probe_time));
            }));
  // One leg after the other. In a collective they overlap, so a relay has to lose by a wide margin,
  // and noise does not change the routes from run to run.
  const cuda::StreamHandle stream = pair.gpu->stream();
  GW_ASSIGN(const double by_host, best_seconds(kHostHeats, [&]() -> Status {
              std::byte* on_gpu = relay.outbox() + kRaceOffset;
              GW_TRY(GW_CUDA(cuMemcpyAsync, host.outbox() + kRaceOffset, on_gpu, raced, stream));
              GW_TRY(GW_CUDA(cuMemcpyAsync, on_gpu, host.inbox() + kRaceOffset, raced, stream));
              return cuda::finish(stream);
            }));
  if (by_relay <= by_host) return {};
  return fail(cause::kRelaySlower, "{} KiB took {:.0f} us by relay and {:.0f} us by host",
              raced / kKiB, by_relay * 1e6, by_host * 1e6);
}

}  // namespace gangway
