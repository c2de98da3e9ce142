#include "execute/exchange/launcher.h"

#include <algorithm>

#include "execute/exchange/launch.h"

namespace gangway {
namespace {

constexpr std::size_t kStashBytes = kMiB;

std::uint32_t stride_of(const Exchange& exchange) {
  std::uint8_t most = 1;
  for (const Flow& flow : exchange.flows) most = std::max(most, flow.end.slot_count);
  return most;
}

std::uint64_t fewest_lanes(const Exchange& exchange) {
  return divide_up(exchange.flows.size() * stride_of(exchange), kLaneThreads);
}

}  // namespace

Result<ExchangeLauncher> ExchangeLauncher::create(const Gpu& gpu, std::uint32_t blocks,
                                                  Oversight oversight) {
  GW_ASSIGN(auto stash, cuda::allocate_device(kStashBytes));
  return ExchangeLauncher(gpu, blocks, oversight, std::move(stash));
}

Status ExchangeLauncher::check(const Exchange& exchange) const {
  const std::size_t bytes =
      std::span(exchange.flows).size_bytes() + std::span(exchange.messages).size_bytes();
  if (bytes <= kStashBytes && fewest_lanes(exchange) <= std::size_t{blocks_} * kLanesPerBlock) {
    return {};
  }
  return fail(Code::kInvalidArgument,
              "a group of {} messages on {} channels is more than one kernel of {} blocks can hold",
              exchange.messages.size(), exchange.flows.size(), blocks_);
}

Status ExchangeLauncher::enqueue(const Exchange& exchange, cuda::StreamHandle stream) {
  for (const auto& [to, from, bytes] : exchange.copies) {
    GW_TRY(GW_CUDA(cuMemcpyAsync, to, from, bytes, stream));
  }
  return exchange.flows.empty() ? Status() : launch_flows(exchange, stream);
}

Status ExchangeLauncher::launch_flows(const Exchange& exchange, cuda::StreamHandle stream) {
  list_.clear();
  for (const auto part :
       {std::as_bytes(std::span(exchange.flows)), std::as_bytes(std::span(exchange.messages))}) {
    list_.insert(list_.end(), part.begin(), part.end());
  }
  list_.resize(round_up(list_.size(), ListPiece::kBytes));

  ExchangeLaunch launch{};
  if (list_.size() == ListPiece::kBytes) {
    std::ranges::copy(list_, launch.list.bytes.begin());
  } else {
    launch.stashed_list = stash_.get();
    for (std::size_t done = 0; done < list_.size(); done += ListPiece::kBytes) {
      StashLaunch stash{reinterpret_cast<ListPiece*>(stash_.get() + done), {}};
      std::copy_n(&list_[done], ListPiece::kBytes, stash.piece.bytes.begin());
      GW_TRY(gpu_.launch(Kernel::kStash, 1, kLaneThreads, stash, stream));
    }
  }

  std::uint64_t chunks = 0;
  for (const Message& message : exchange.messages) chunks += message.chunks();
  launch.oversight = oversight_;
  launch.flow_count = static_cast<std::uint32_t>(exchange.flows.size());
  launch.stride = stride_of(exchange);
  launch.lanes = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(
      chunks, fewest_lanes(exchange), std::size_t{blocks_} * kLanesPerBlock));
  const std::uint32_t blocks = std::min(blocks_, launch.lanes);
  const auto threads = static_cast<std::uint32_t>(divide_up(launch.lanes, blocks) * kLaneThreads);
  return gpu_.launch(Kernel::kExchange, blocks, threads, launch, stream);
}

}  // namespace gangway
