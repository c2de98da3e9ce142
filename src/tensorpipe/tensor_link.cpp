#include "tensorpipe/tensor_link.h"

#include <bit>
#include <future>

#include "base/log.h"

namespace gangway::tensorpipe {
namespace {

using transfer::MemoryKey;

constexpr std::chrono::milliseconds kLookForClose{100};
constexpr std::size_t kHostChunkBytes = 1 << 20;

struct Offer {
  std::array<char, MemoryKey::kPackedBytes> key{};
  std::uint64_t address = 0;  // Zero if the sender could not register the tensor.
};

constexpr std::byte kHasRead{1};
constexpr std::byte kWantsBytes{2};

// Starts one of a connection's operations, and waits for its callback.
template <class Start>
Status complete(const Start& start) {
  const auto result = std::make_shared<std::promise<Status>>();
  std::future<Status> awaited = result->get_future();
  start([result](const abi::Error& error, auto&&... /*what_was_read*/) {
    result->set_value(
        error.error ? fail(Code::kRemote, "TensorPipe's connection failed: {}", error.error->what())
                    : Status());
  });
  return awaited.get();
}

}  // namespace

Result<std::shared_ptr<Tensor>> Tensor::mark(const abi::CudaBuffer& buffer, std::size_t bytes) {
  GW_ASSIGN(const cuda::Context context, cuda::context_of(buffer.address));
  const cuda::SetupScope scope(context.handle);
  GW_ASSIGN(auto ready, cuda::create_event());
  GW_TRY(GW_CUDA(cuEventRecordWithFlags, ready.get(), buffer.stream, 0));
  return std::make_shared<Tensor>(std::span(buffer.address, bytes), context, std::move(ready));
}

Tensor::~Tensor() {
  const cuda::SetupScope scope(context.handle);
  ready.reset();
}

Status TensorLink::send(const Tensor& tensor) {
  const cuda::SetupScope scope(tensor.context.handle);
  const auto registration =
      transfer::Registration::create(tensor.memory.data(), tensor.memory.size());
  Offer offer;
  if (const auto key = registration.and_then([](const auto& made) { return made->key(); })) {
    key->pack(offer.key);
    offer.address = std::bit_cast<std::uint64_t>(tensor.memory.data());
  } else {
    GW_TRY(fall_back(key.error()));
  }
  GW_TRY(wait_until_ready(tensor));
  GW_TRY(write(std::as_bytes(std::span(&offer, 1))));
  std::byte answer{};
  GW_TRY(read({&answer, 1}));
  return answer == kHasRead ? Status() : copy_through_host(tensor, true);
}

Status TensorLink::receive(const Tensor& tensor) {
  const cuda::SetupScope scope(tensor.context.handle);
  Offer offer;
  GW_TRY(read(std::as_writable_bytes(std::span(&offer, 1))));
  const auto memory = [&]() -> Result<transfer::RemoteMemory> {
    if (offer.address == 0) {
      return fail(cause::kGpuSharingFailed,
                  "the peer could not register its memory, and its log says why");
    }
    GW_ASSIGN(const MemoryKey key, MemoryKey::unpack(offer.key));
    GW_ASSIGN(transfer::Agent* const agent, transfer::Agent::of(tensor.context));
    return transfer::RemoteMemory::attach(*agent, key);
  }();
  GW_TRY(wait_until_ready(tensor));
  if (!memory) {
    GW_TRY(fall_back(memory.error()));
    GW_TRY(write({&kWantsBytes, 1}));
    return copy_through_host(tensor, false);
  }
  if (Status done = read_through(*memory, offer.address, tensor); !done) {
    queue_.reset();
    return done;
  }
  return write({&kHasRead, 1});
}

void TensorLink::close() {
  if (!closed_.exchange(true)) connection_->close();
}

Status TensorLink::check_open() const {
  return closed_ ? fail(Code::kRemote, "the channel is closed") : Status();
}

Status TensorLink::wait_until_ready(const Tensor& tensor) const {
  for (bool is_ready = false; !is_ready;) {
    GW_TRY(check_open());
    GW_ASSIGN(is_ready, cuda::finishes_by(tensor.ready.get(), after(kLookForClose)));
  }
  return {};
}

Status TensorLink::write(std::span<const std::byte> bytes) {
  return complete([&](const auto& done) { connection_->write(bytes.data(), bytes.size(), done); });
}

Status TensorLink::read(std::span<std::byte> bytes) {
  return complete([&](const auto& done) { connection_->read(bytes.data(), bytes.size(), done); });
}

Status TensorLink::read_through(const transfer::RemoteMemory& memory, std::uint64_t address,
                                const Tensor& tensor) {
  if (!wakeup_) {
    GW_ASSIGN(auto fd, WakeFd::create());
    wakeup_ = std::make_shared<transfer::Wakeup>(std::move(fd));
  }
  if (!queue_ || !queue_->can_reach(memory)) {
    queue_ = std::make_unique<transfer::Queue>(memory, wakeup_);
  }
  queue_->post(memory, transfer::Direction::kRead,
               {tensor.memory.data(), address, tensor.memory.size()});
  queue_->end_burst();
  for (wakeup_->arm(); !queue_->has_result(); wakeup_->arm()) {
    GW_TRY(check_open());
    poll_until(wakeup_->watch(), after(kLookForClose));
  }
  return queue_->take_result();
}

Status TensorLink::copy_through_host(const Tensor& tensor, bool sends) {
  GW_ASSIGN(const auto stream, cuda::create_stream());
  std::vector<std::byte> buffer(std::min(kHostChunkBytes, tensor.memory.size()));
  for (std::span rest = tensor.memory; !rest.empty();) {
    const std::span chunk = std::span(buffer).first(std::min(buffer.size(), rest.size()));
    if (!sends) GW_TRY(read(chunk));
    GW_TRY(GW_CUDA(cuMemcpyAsync, (sends ? chunk : rest).data(), (sends ? rest : chunk).data(),
                   chunk.size(), stream.get()));
    GW_TRY(cuda::finish(stream.get()));
    if (sends) GW_TRY(write(chunk));
    rest = rest.subspan(chunk.size());
  }
  return {};
}

Status TensorLink::fall_back(const Error& error) {
  if (!transfer::may_fall_back()) return fail(error);
  if (!std::exchange(has_warned_, true) && !error.shown) {
    log(Level::kNotice, text("tensors for a peer on this machine go over TensorPipe's own "
                             "connection: {}",
                             describe(error)));
  }
  return {};
}

}  // namespace gangway::tensorpipe
