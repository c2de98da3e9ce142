#pragma once

#include <functional>
#include <random>
#include <vector>

#include "base/bytes.h"
#include "cli/bench/rank.h"
#include "execute/executor.h"
#include "support/reference.h"

namespace gangway::test {

// Those with a plan.
inline constexpr std::array kKinds{Collective::Kind::kAllReduce, Collective::Kind::kAllGather,
                                   Collective::Kind::kReduceScatter, Collective::Kind::kBroadcast,
                                   Collective::Kind::kReduce};
inline constexpr std::array kAllKinds{kKinds[0],
                                      kKinds[1],
                                      kKinds[2],
                                      kKinds[3],
                                      kKinds[4],
                                      Collective::Kind::kAllToAll,
                                      Collective::Kind::kGather,
                                      Collective::Kind::kScatter,
                                      Collective::Kind::kSend};

// One call. Every rank has the same collective and seed; the placement is each rank's own.
struct Case {
  Collective collective;
  std::uint64_t seed = 1;
  bool in_place = false;
  std::size_t input_shift = 0;  // Bytes past an aligned address.
  std::size_t output_shift = 0;
  Factor::Place factor = Factor::kNone;  // Of a pre-multiplied sum.
};

// Draws the same collectives on every rank, and different placements.
class CaseMaker {
 public:
  CaseMaker(int rank, int ranks, std::uint64_t seed)
      : ranks_(ranks), shared_(seed), own_(seed * 1000 + rank + 1) {}

  // The root is random.
  Case make(Collective::Kind kind, DataType type, Operator op, std::size_t count);
  Case any_with_count(Collective::Kind kind, std::size_t count);
  // Sizes are spread evenly over the powers of two up to `most_bytes`.
  Case any(std::size_t most_bytes, std::span<const Collective::Kind> kinds = kAllKinds);
  std::vector<Case> many(int calls, std::size_t most_bytes,
                         std::span<const Collective::Kind> kinds = kAllKinds);

 private:
  int ranks_;
  std::mt19937_64 shared_;
  std::mt19937_64 own_;
};

// Calls that run back to back in one poisoned arena, all of which is then compared with the
// reference: so a write outside an output, or to an input, is caught too.
class Batch {
 public:
  Batch(const cli::Device& device, int rank, int ranks, std::vector<Case> cases,
        Example::Data data = Example::Data::kAny);

  // Fills the arena, with data that depends on `round`.
  void prepare(std::uint64_t round = 0);
  Call call(std::size_t index, nccl::Stream stream) const;
  void submit(std::size_t index, nccl::Comm comm, nccl::Stream stream) const;
  void submit_all(nccl::Comm comm, nccl::Stream stream) const;
  // After the work on the device's own stream.
  void check() const;

  std::size_t size() const { return cases_.size(); }

 private:
  struct Placement {
    std::size_t begin;
    std::size_t end;
    std::size_t input;
    std::size_t output;
  };

  Example example(std::size_t index) const;

  const cli::Device& device_;
  int rank_;
  int ranks_;
  std::vector<Case> cases_;
  Example::Data data_;
  std::vector<Placement> placements_;
  std::uint64_t round_ = 0;
  Bytes expected_;
  cli::Buffer arena_{nullptr, nullptr};
};

// Prepares, submits and checks.
void run_cases(const cli::Rank& rank, std::vector<Case> cases);

}  // namespace gangway::test
