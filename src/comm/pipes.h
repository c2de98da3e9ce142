#pragma once

#include <map>

#include "plan/transfers.h"
#include "route/negotiation.h"

namespace gangway {

// A rank's ends of its pipes. Made, added to and dropped with the context current, if there is one.
class Pipes {
 public:
  // `gpu` is null on the CPU.
  static Result<Pipes> create(int rank, int ranks, const Gpu* gpu, bool take_turns);

  Status add(int peer, const Link& link);
  bool reach(int peer) const { return peer == rank_ || ends_.contains(peer); }

  // Sorts the transfers, and fills `exchange` with them.
  Status lay_out(std::vector<Transfer>& transfers, Exchange& exchange) const;

  // Ends every stream's wait for a bell, now and later. May be called beside the other methods.
  void abort() const;

 private:
  // Each by whether it sends.
  struct Ends {
    std::array<PipeEnd, 2> usual;
    std::optional<std::array<PipeEnd, 2>> relayed;  // For large messages.
    FlushSignals* flush = nullptr;
  };

  Pipes(int rank, const Gpu* gpu, bool take_turns)
      : rank_(rank), gpu_(gpu), take_turns_(take_turns) {}

  Result<std::array<PipeEnd, 2>> open(int peer, const Method& method, BoxSize size, Medium medium);
  void hang_bells(const Link& link, std::array<PipeEnd, 2>& ends);
  void add_flows(std::span<const Transfer> transfers, Exchange& exchange) const;

  int rank_;
  const Gpu* gpu_;
  bool take_turns_;
  cuda::DeviceMemory gpu_cursors_;
  std::vector<Cursor> cpu_cursors_;
  std::map<int, Ends> ends_;
  std::vector<Courier*> couriers_;
  std::vector<Signal*> bells_;  // As the CPU addresses them. Only init adds any.
};

}  // namespace gangway
