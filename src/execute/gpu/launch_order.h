#pragma once

#include <optional>

#include "cuda/handles.h"

namespace gangway {

// Makes each of a communicator's calls wait for the one before, whichever streams or graphs they
// are in, because they share its channels.
class LaunchOrder {
 public:
  static Result<LaunchOrder> create();

  // Bracket what a call enqueues.
  Status begin(cuda::StreamHandle stream);
  Status end(cuda::StreamHandle stream);

  Result<bool> finishes_by(Deadline deadline) const {
    return cuda::finishes_by(latest_.get(), deadline);
  }

 private:
  // Recorded after every call, and not on a change of stream: the old one may be gone by then.
  cuda::Event latest_;
  cuda::Event latest_in_capture_;  // An edge between two calls of one graph.
  std::optional<unsigned long long> last_stream_;
  std::optional<std::uint64_t> last_capture_;
  bool capturing_ = false;
};

}  // namespace gangway
