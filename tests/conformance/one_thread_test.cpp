#include <unistd.h>

#include "support/calls.h"
#include "support/machine.h"

// One thread drives several ranks through more work than a stream's queue holds. If it enqueued one
// rank's whole share first, it would wait for ever for room that only the next rank can make.

namespace gangway::test {
namespace {

using namespace nccl;

struct TwoRanks {
  TwoRanks() {
    const std::array<int, 2> on_the_first_gpu{};
    must(cli::Library().check(ncclCommInitAll(comms.data(), 2, on_the_first_gpu.data())));
  }
  ~TwoRanks() {
    for (Comm comm : comms) EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  }

  std::array<Comm, 2> comms{};
  std::array<cli::Device, 2> devices{must(cli::Device::open(0)), must(cli::Device::open(0))};
};

// Every piece of a buffer has other words.
void fill_piece(std::span<std::uint64_t> piece, std::uint64_t number) {
  for (std::size_t at = 0; at < piece.size(); at += 61) piece[at] = (number + 1) << 32 | at;
}

TEST(OneThread, GathersMoreThanAGibibyteFromEachRankOnNet) {
  SKIP_WITHOUT_GPU();
  constexpr std::size_t kPiece = 64 * kMiB;
  constexpr std::size_t kPiecesEach = 18;
  constexpr std::size_t kEach = kPiecesEach * kPiece;
  if (is_simulated() &&
      (is_slow_build() ||
       std::cmp_less(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE), 8 * kEach))) {
    GTEST_SKIP() << "the simulator needs 9 GiB of memory and a plain build for this";
  }
  const ScopedVariable route("GANGWAY_REQUIRE", "net");
  in_processes({}, [&](const Process& /*process*/) {
    const TwoRanks ranks;
    std::vector<std::uint64_t> expected(kPiece / 8, 0x0123'4567'89ab'cdef);
    const auto* bytes = reinterpret_cast<const std::byte*>(expected.data());
    std::vector<cli::Buffer> buffers;
    for (const std::size_t rank : {0, 1}) {
      const cli::Device& device = ranks.devices.at(rank);
      std::byte* buffer = buffers.emplace_back(must(device.allocate(2 * kEach))).get();
      must(cuda::zero(buffer + (1 - rank) * kEach, kEach, device.stream()));
      for (std::size_t piece = rank * kPiecesEach; piece < (rank + 1) * kPiecesEach; ++piece) {
        fill_piece(expected, piece);
        must(device.copy(buffer + piece * kPiece, bytes, kPiece));
      }
    }
    ncclGroupStart();
    for (const std::size_t rank : {0, 1}) {
      ncclAllGather(buffers[rank].get() + rank * kEach, buffers[rank].get(), kEach / 4, kInt32,
                    ranks.comms.at(rank), ranks.devices.at(rank).stream());
    }
    ASSERT_EQ(ncclGroupEnd(), kSuccess) << ncclGetLastError(nullptr);
    Bytes found(kPiece);
    for (const cli::Device& device : ranks.devices) must(device.synchronise());
    for (std::size_t piece = 0; piece < 2 * kPiecesEach; ++piece) {
      fill_piece(expected, piece);
      for (const std::size_t rank : {0, 1}) {
        must(ranks.devices.at(rank).copy(found.data(), buffers[rank].get() + piece * kPiece,
                                         kPiece));
        ASSERT_EQ(std::memcmp(found.data(), bytes, kPiece), 0) << "piece " << piece;
      }
    }
  });
}

TEST(OneThread, RunsAGroupOfThousandsOfCollectivesAndSomeSends) {
  SKIP_WITHOUT_GPU();
  for (const char* name : {"direct", "net"}) {
    const ScopedVariable route("GANGWAY_REQUIRE", name);
    in_processes({}, [](const Process& /*process*/) {
      const TwoRanks ranks;
      std::vector<Batch> batches;
      for (const int rank : {0, 1}) {
        CaseMaker maker(rank, 2, 5);
        std::vector<Case> cases = maker.many(2500, 256, kKinds);
        cases[3] = maker.make(Collective::Kind::kSend, DataType::kInt32, Operator::kSum, 100);
        batches.emplace_back(ranks.devices.at(rank), rank, 2, cases, Example::Data::kExact)
            .prepare();
      }
      ncclGroupStart();
      for (const int rank : {0, 1}) {
        batches[rank].submit_all(ranks.comms.at(rank), ranks.devices.at(rank).stream());
      }
      ASSERT_EQ(ncclGroupEnd(), kSuccess) << ncclGetLastError(nullptr);
      for (const Batch& batch : batches) batch.check();
    });
  }
}

}  // namespace
}  // namespace gangway::test
