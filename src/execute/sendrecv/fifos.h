#pragma once

#include <map>

#include "execute/executor.h"
#include "execute/sendrecv/transfers.h"
#include "route/link.h"

namespace gangway {

// A rank's ends of its FIFOs. Made, added to and dropped with the context current, if there is one.
class Fifos {
 public:
  // `gpu` is null on the CPU.
  static Result<Fifos> create(int rank, int ranks, const Gpu* gpu, bool take_turns);

  Status add(int peer, const Link& link);
  bool reach(int peer) const { return peer == rank_ || ends_.contains(peer); }

  // Sorts the transfers, and fills `batch` with them.
  Status lay_out(std::vector<Transfer>& transfers, SendRecvBatch& batch) const;

  // Ends every stream's wait for a wake flag, now and later. May be called beside the other
  // transports.
  void abort() const;

 private:
  // Each by whether it sends.
  struct Ends {
    std::array<FifoEnd, 2> usual{};
    std::optional<std::array<FifoEnd, 2>> large{};  // If the link has a channel for small messages.
    FlushSignals* flush = nullptr;
  };

  Fifos(int rank, const Gpu* gpu, bool take_turns)
      : rank_(rank), gpu_(gpu), take_turns_(take_turns) {}

  Result<std::array<FifoEnd, 2>> open(int peer, const ChannelView& view, bool for_large);
  void add_wake_flags(const ChannelView& view, std::array<FifoEnd, 2>& ends);
  void add_works(std::span<const Transfer> transfers, SendRecvBatch& batch) const;

  int rank_;
  const Gpu* gpu_;
  bool take_turns_;
  cuda::DeviceMemory gpu_cursors_;
  std::vector<Cursor> cpu_cursors_;
  std::map<int, Ends> ends_;
  std::vector<ProxyProgress*> proxies_;
  std::vector<Signal*> wake_flags_;  // As the CPU addresses them. Only init adds any.
};

}  // namespace gangway
