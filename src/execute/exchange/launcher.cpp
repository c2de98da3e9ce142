#include "execute/exchange/launcher.h"

#include <algorithm>

#include "execute/gpu/flag_raiser.h"

namespace gangway {
namespace {

constexpr std::size_t kStashBytes = kMiB;
// So that one exchange does not fill the stream's queue.
constexpr std::uint64_t kMostWaits = 128;

std::uint32_t stride_of(const Exchange& exchange) {
  std::uint8_t most = 1;
  for (const Flow& flow : exchange.flows) most = std::max(most, flow.end.slot_count);
  return most;
}

std::uint64_t fewest_lanes(const Exchange& exchange) {
  return divide_up(exchange.flows.size() * stride_of(exchange), kLaneThreads);
}

std::uint64_t chunks_of(const Exchange& exchange, std::uint32_t first, std::size_t past_last) {
  std::uint64_t chunks = 0;
  for (std::size_t index = first; index < past_last; ++index)
    chunks += exchange.messages[index].chunks();
  return chunks;
}

bool has_one_bell(const Exchange& exchange) {
  const Signal* bell = exchange.flows.front().end.own_bell;
  return bell != nullptr && std::ranges::all_of(exchange.flows, [&](const Flow& flow) {
           return flow.end.own_bell == bell;
         });
}

// One for each time round the pipe, and one for slots that earlier messages still hold.
std::uint64_t waits_for(const Exchange& exchange) {
  std::uint64_t rounds = 0;
  for (const Flow& flow : exchange.flows) {
    const std::uint64_t chunks = chunks_of(exchange, flow.first, flow.past_last);
    rounds = std::max(rounds, divide_up(chunks, flow.end.slot_count));
  }
  return std::min(rounds + 1, kMostWaits);
}

}  // namespace

Result<ExchangeLauncher> ExchangeLauncher::create(const Gpu& gpu, std::uint32_t blocks,
                                                  Oversight oversight) {
  GW_ASSIGN(auto stash, cuda::allocate_device(kStashBytes));
  GW_ASSIGN(auto pass_state, gpu.allocate_zeroed(sizeof(PassState)));
  return ExchangeLauncher(gpu, blocks, oversight, std::move(stash), std::move(pass_state));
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
  if (exchange.flows.empty()) return {};
  const bool in_passes = has_one_bell(exchange);
  if (!in_passes && fits_postcards(exchange)) return launch_postcards(exchange, stream);
  GW_ASSIGN(ExchangeLaunch launch, prepare(exchange, stream));
  return in_passes ? launch_in_passes(exchange, launch, stream) : launch_pass(launch, stream);
}

bool ExchangeLauncher::fits_postcards(const Exchange& exchange) const {
  return exchange.flows.size() == exchange.messages.size() &&
         exchange.flows.size() <= std::min(PostcardLaunch::kMostFlows, blocks_) &&
         std::ranges::all_of(exchange.flows, [&](const Flow& flow) {
           return flow.end.takes_in_packets(exchange.messages[flow.first].bytes);
         });
}

Status ExchangeLauncher::launch_postcards(const Exchange& exchange,
                                          cuda::StreamHandle stream) const {
  PostcardLaunch launch{oversight_, static_cast<std::uint32_t>(exchange.flows.size()), {}, {}};
  std::ranges::copy(exchange.flows, launch.flows);
  std::ranges::copy(exchange.messages, launch.messages);
  return gpu_.launch(Kernel::kPostcard, launch.flow_count, PostcardLaunch::kThreads, launch,
                     stream);
}

Result<ExchangeLaunch> ExchangeLauncher::prepare(const Exchange& exchange,
                                                 cuda::StreamHandle stream) {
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

  launch.oversight = oversight_;
  launch.flow_count = static_cast<std::uint32_t>(exchange.flows.size());
  launch.stride = stride_of(exchange);
  launch.lanes = static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(chunks_of(exchange, 0, exchange.messages.size()),
                                fewest_lanes(exchange), std::size_t{blocks_} * kLanesPerBlock));
  return launch;
}

Status ExchangeLauncher::launch_in_passes(const Exchange& exchange, ExchangeLaunch& launch,
                                          cuda::StreamHandle stream) const {
  const PipeEnd& end = exchange.flows.front().end;
  std::uint32_t* awaited = oversight_.board.awaited(end.peer);
  std::array between_passes{write_of(awaited, Board::kBegun), wait_for(*end.own_bell),
                            write_of(awaited, Board::kNone), write_of(&end.own_bell->value, 0)};
  GW_TRY(GW_CUDA(cuStreamBatchMemOp, stream, 1, &between_passes.back(), 0));
  launch.pass = {.state = reinterpret_cast<PassState*>(pass_state_.get()), .bell = end.own_bell};
  for (std::uint64_t waits = waits_for(exchange); waits > 0; --waits) {
    GW_TRY(launch_pass(launch, stream));
    GW_TRY(GW_CUDA(cuStreamBatchMemOp, stream, static_cast<unsigned>(between_passes.size()),
                   between_passes.data(), 0));
    launch.pass.resumes = true;
  }
  launch.pass.bell = nullptr;
  return launch_pass(launch, stream);
}

Status ExchangeLauncher::launch_pass(ExchangeLaunch& launch, cuda::StreamHandle stream) const {
  const std::uint32_t blocks = std::min(blocks_, launch.lanes);
  const auto threads = static_cast<std::uint32_t>(divide_up(launch.lanes, blocks) * kLaneThreads);
  return gpu_.launch(Kernel::kExchange, blocks, threads, launch, stream);
}

}  // namespace gangway
