#pragma once

#include "cuda/gpu.h"
#include "execute/executor.h"

namespace gangway {

inline cuda::MemoryOperation write_of(std::uint32_t* word, std::uint32_t value) {
  return {.operation = cuda::kOperationWrite32,
          .address = reinterpret_cast<cuda::Address>(word),
          .value = value};
}

// Until any of its 64 bits is set.
inline cuda::MemoryOperation wait_for(Signal& signal) {
  return {.operation = cuda::kOperationWait64,
          .address = reinterpret_cast<cuda::Address>(&signal),
          .value = 1,
          .flags = cuda::kWaitAtLeast};
}

// Sets words of a rank's own signal rows to 1: at once where the CPU reaches them, and otherwise
// through the communicator's own stream.
class FlagRaiser {
 public:
  explicit FlagRaiser(const Gpu* gpu) : gpu_(gpu) {}

  // `word_in` is given the first row.
  template <class WordIn>
  void raise(const Signals& signals, WordIn word_in) {
    if (signals.own_on_cpu != nullptr) return write_word(word_in(signals.own_on_cpu), 1);
    writes_.push_back(write_of(word_in(signals.own), 1));
  }

  Status submit() {
    if (writes_.empty()) return {};
    const cuda::SetupScope scope(gpu_->context().handle);
    return GW_CUDA(cuStreamBatchMemOp, gpu_->stream(), static_cast<unsigned>(writes_.size()),
                   writes_.data(), 0);
  }

  // Also waits for it. With the context current.
  Status finish() {
    GW_TRY(submit());
    return writes_.empty() ? Status() : cuda::finish(gpu_->stream());
  }

 private:
  const Gpu* gpu_;
  std::vector<cuda::MemoryOperation> writes_;
};

}  // namespace gangway
