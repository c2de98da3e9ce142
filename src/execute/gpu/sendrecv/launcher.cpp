#include "execute/gpu/sendrecv/launcher.h"

#include <algorithm>

#include "execute/gpu/flag_raiser.h"

namespace gangway {
namespace {

constexpr std::size_t kWorkBufferBytes = kMiB;
// So that one batch does not fill the stream's queue.
constexpr std::uint64_t kMostWaits = 128;

std::uint32_t stride_of(const SendRecvBatch& batch) {
  std::uint8_t most = 1;
  for (const FifoWork& work : batch.works) most = std::max(most, work.end.slot_count);
  return most;
}

std::uint64_t fewest_lanes(const SendRecvBatch& batch) {
  return divide_up(batch.works.size() * stride_of(batch), kLaneThreads);
}

std::uint64_t chunks_of(const SendRecvBatch& batch, std::uint32_t first, std::size_t past_last) {
  std::uint64_t chunks = 0;
  for (std::size_t index = first; index < past_last; ++index)
    chunks += batch.messages[index].chunks();
  return chunks;
}

bool has_one_wake_flag(const SendRecvBatch& batch) {
  const Signal* wake_flag = batch.works.front().end.own_wake_flag;
  return wake_flag != nullptr && std::ranges::all_of(batch.works, [&](const FifoWork& work) {
           return work.end.own_wake_flag == wake_flag;
         });
}

// One for each time round the FIFO, and one for slots that earlier messages still hold.
std::uint64_t waits_for(const SendRecvBatch& batch) {
  std::uint64_t rounds = 0;
  for (const FifoWork& work : batch.works) {
    const std::uint64_t chunks = chunks_of(batch, work.first, work.past_last);
    rounds = std::max(rounds, divide_up(chunks, work.end.slot_count));
  }
  return std::min(rounds + 1, kMostWaits);
}

}  // namespace

Result<SendRecvLauncher> SendRecvLauncher::create(const LaunchSetup& setup) {
  GW_ASSIGN(auto work_buffer, cuda::allocate_device(kWorkBufferBytes));
  GW_ASSIGN(auto pass_state, setup.gpu.allocate_zeroed(sizeof(PassState)));
  return SendRecvLauncher(setup, std::move(work_buffer), std::move(pass_state));
}

Status SendRecvLauncher::check(const SendRecvBatch& batch) const {
  const std::size_t bytes =
      std::span(batch.works).size_bytes() + std::span(batch.messages).size_bytes();
  if (bytes <= kWorkBufferBytes &&
      fewest_lanes(batch) <= std::size_t{setup_.blocks} * kLanesPerBlock) {
    return {};
  }
  return fail(Code::kInvalidArgument,
              "a group of {} messages on {} channels is more than one kernel of {} blocks can hold",
              batch.messages.size(), batch.works.size(), setup_.blocks);
}

Status SendRecvLauncher::enqueue(const SendRecvBatch& batch, cuda::StreamHandle stream) {
  for (const auto& [to, from, bytes] : batch.copies) {
    GW_TRY(GW_CUDA(cuMemcpyAsync, to, from, bytes, stream));
  }
  if (batch.works.empty()) return {};
  const bool in_passes = has_one_wake_flag(batch);
  if (!in_passes && fits_small_kernel(batch)) return launch_small(batch, stream);
  GW_ASSIGN(SendRecvLaunch launch, prepare(batch, stream));
  return in_passes ? launch_in_passes(batch, launch, stream) : launch_pass(launch, stream);
}

bool SendRecvLauncher::fits_small_kernel(const SendRecvBatch& batch) const {
  return batch.works.size() == batch.messages.size() &&
         batch.works.size() <= std::min(SmallSendRecvLaunch::kMostWorks, setup_.blocks) &&
         std::ranges::all_of(batch.works, [&](const FifoWork& work) {
           return work.end.takes_in_packets(batch.messages[work.first].bytes);
         });
}

Status SendRecvLauncher::launch_small(const SendRecvBatch& batch, cuda::StreamHandle stream) const {
  SmallSendRecvLaunch launch{
      setup_.context, static_cast<std::uint32_t>(batch.works.size()), {}, {}};
  std::ranges::copy(batch.works, launch.works);
  std::ranges::copy(batch.messages, launch.messages);
  return setup_.kernels.sendrecv_small.launch(launch.work_count, SmallSendRecvLaunch::kThreads,
                                              launch, stream);
}

Result<SendRecvLaunch> SendRecvLauncher::prepare(const SendRecvBatch& batch,
                                                 cuda::StreamHandle stream) {
  list_.clear();
  for (const auto part :
       {std::as_bytes(std::span(batch.works)), std::as_bytes(std::span(batch.messages))}) {
    list_.insert(list_.end(), part.begin(), part.end());
  }
  list_.resize(round_up(list_.size(), ListPiece::kBytes));

  SendRecvLaunch launch{};
  if (list_.size() == ListPiece::kBytes) {
    std::ranges::copy(list_, launch.list.bytes.begin());
  } else {
    launch.uploaded_list = work_buffer_.get();
    for (std::size_t done = 0; done < list_.size(); done += ListPiece::kBytes) {
      UploadLaunch upload{reinterpret_cast<ListPiece*>(work_buffer_.get() + done), {}};
      std::copy_n(&list_[done], ListPiece::kBytes, upload.piece.bytes.begin());
      GW_TRY(setup_.kernels.upload_work.launch(1, kLaneThreads, upload, stream));
    }
  }

  launch.context = setup_.context;
  launch.work_count = static_cast<std::uint32_t>(batch.works.size());
  launch.stride = stride_of(batch);
  launch.lanes = static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(chunks_of(batch, 0, batch.messages.size()), fewest_lanes(batch),
                                std::size_t{setup_.blocks} * kLanesPerBlock));
  return launch;
}

Status SendRecvLauncher::launch_in_passes(const SendRecvBatch& batch, SendRecvLaunch& launch,
                                          cuda::StreamHandle stream) const {
  const FifoEnd& end = batch.works.front().end;
  std::uint32_t* awaited = setup_.context.host_status.awaited(end.peer);
  std::array between_passes{write_of(awaited, HostStatus::kBegun), wait_for(*end.own_wake_flag),
                            write_of(awaited, HostStatus::kNone),
                            write_of(&end.own_wake_flag->value, 0)};
  GW_TRY(GW_CUDA(cuStreamBatchMemOp, stream, 1, &between_passes.back(), 0));
  launch.pass = {.state = reinterpret_cast<PassState*>(pass_state_.get()),
                 .wake_flag = end.own_wake_flag};
  for (std::uint64_t waits = waits_for(batch); waits > 0; --waits) {
    GW_TRY(launch_pass(launch, stream));
    GW_TRY(GW_CUDA(cuStreamBatchMemOp, stream, static_cast<unsigned>(between_passes.size()),
                   between_passes.data(), 0));
    launch.pass.resumes = true;
  }
  launch.pass.wake_flag = nullptr;
  return launch_pass(launch, stream);
}

Status SendRecvLauncher::launch_pass(SendRecvLaunch& launch, cuda::StreamHandle stream) const {
  const std::uint32_t blocks = std::min(setup_.blocks, launch.lanes);
  const auto threads = static_cast<std::uint32_t>(divide_up(launch.lanes, blocks) * kLaneThreads);
  return setup_.kernels.sendrecv.launch(blocks, threads, launch, stream);
}

}  // namespace gangway
