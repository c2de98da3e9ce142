#include "support/batch.h"

#include "support/expect.h"

namespace gangway::test {
namespace {

constexpr std::size_t kGuardBytes = 256;
constexpr std::byte kPoison{0xa5};

}  // namespace

Case CaseMaker::make(Collective::Kind kind, DataType type, Operator op, std::size_t count) {
  const bool rooted = Collective{kind}.has_root() || kind == Collective::Kind::kSend;
  const bool has_place = kind != Collective::Kind::kAllToAll && kind != Collective::Kind::kSend;
  const auto shift = [&] { return own_() % 3 == 0 ? own_() % 16 : 0; };
  return {{kind, type, op, rooted ? static_cast<int>(shared_() % ranks_) : 0, 0, count},
          shared_(),
          own_() % 2 == 0 && has_place,
          shift(),
          shift()};
}

Case CaseMaker::any_with_count(Collective::Kind kind, std::size_t count) {
  const auto type = static_cast<DataType>(shared_() % kDataTypes);
  const auto op = static_cast<int>(shared_() % (kOperators + 1));
  Case made = make(kind, type, static_cast<Operator>(op % kOperators), count);
  if (op == kOperators && made.collective.reduces()) {
    made.factor = own_() % 2 == 0 ? Factor::kHere : Factor::kInMemory;
  }
  return made;
}

Case CaseMaker::any(std::size_t most_bytes, std::span<const Collective::Kind> kinds) {
  Case made = any_with_count(kinds[shared_() % kinds.size()], 0);
  const std::size_t ceiling = most_bytes >> (shared_() % std::bit_width(most_bytes));
  made.collective.count = divide_up(shared_() % (ceiling + 1), size_of(made.collective.type));
  return made;
}

std::vector<Case> CaseMaker::many(int calls, std::size_t most_bytes,
                                  std::span<const Collective::Kind> kinds) {
  std::vector<Case> cases(calls);
  for (Case& call : cases) call = any(most_bytes, kinds);
  return cases;
}

Batch::Batch(const cli::Device& device, int rank, int ranks, std::vector<Case> cases,
             Example::Data data)
    : device_(device), rank_(rank), ranks_(ranks), cases_(std::move(cases)), data_(data) {
  std::size_t used = 0;
  const auto take = [&](std::size_t shift, std::size_t bytes) {
    const std::size_t start = used + kGuardBytes + shift;
    used = round_up(start + bytes + 1, kGuardBytes);
    return start;
  };
  for (std::size_t index = 0; index < size(); ++index) {
    const Case& call = cases_[index];
    const Example shape = example(index);
    Placement placement{used, 0, 0, 0};
    if (call.in_place) {
      const auto start =
          take(call.input_shift, std::max(shape.input_bytes(), shape.output_bytes()));
      placement.input = start + shape.input_offset_in_place(rank);
      placement.output = start + shape.output_offset_in_place(rank);
    } else {
      placement.input = take(call.input_shift, shape.input_bytes());
      placement.output = take(call.output_shift, shape.output_bytes());
    }
    placement.end = used;
    placements_.push_back(placement);
  }
  expected_.resize(used);
  arena_ = must(device.allocate(used));
}

Example Batch::example(std::size_t index) const {
  const Case& call = cases_[index];
  // A graph keeps a factor that was given by value.
  return {call.collective, ranks_, call.seed + (call.factor == Factor::kNone ? round_ : 0), data_,
          call.factor != Factor::kNone};
}

void Batch::prepare(std::uint64_t round) {
  round_ = round;
  std::fill(expected_.begin(), expected_.end(), kPoison);
  for (std::size_t index = 0; index < size(); ++index) {
    const Example data = example(index);
    if (data.has_input(rank_)) data.write_input(rank_, &expected_[placements_[index].input]);
    if (cases_[index].factor == Factor::kNone) continue;
    const Element factor = data.factor(rank_);
    std::memcpy(&expected_[placements_[index].begin], &factor, sizeof factor);
  }
  must(device_.copy(arena_.get(), expected_.data(), expected_.size()));
  for (std::size_t index = 0; index < size(); ++index) {
    const Example data = example(index);
    if (data.has_output(rank_)) data.write_output(rank_, &expected_[placements_[index].output]);
  }
}

Call Batch::call(std::size_t index, nccl::Stream stream) const {
  // A buffer that this rank has no use for is null, where it is not also the other one.
  const Example shape = example(index);
  const bool in_place = cases_[index].in_place;
  const Placement& placement = placements_[index];
  return {cases_[index].collective,
          in_place || shape.has_input(rank_) ? arena_.get() + placement.input : nullptr,
          in_place || shape.has_output(rank_) ? arena_.get() + placement.output : nullptr,
          stream,
          {reinterpret_cast<std::uintptr_t>(arena_.get() + placement.begin),
           cases_[index].factor == Factor::kNone ? Factor::kNone : Factor::kInMemory}};
}

void Batch::submit(std::size_t index, nccl::Comm comm, nccl::Stream stream) const {
  const Call made = call(index, stream);
  const Collective& collective = made.collective;
  const cli::Library library;
  if (collective.is_pairwise()) {
    const int distance = collective.root;
    return must(library.shift(collective, (rank_ + distance) % ranks_,
                              (rank_ + ranks_ - distance) % ranks_, made.input, made.output, comm,
                              stream));
  }
  if (cases_[index].factor == Factor::kNone) {
    return must(library.submit(collective, made.input, made.output, comm, stream));
  }
  Element value = example(index).factor(rank_);
  const bool here = cases_[index].factor == Factor::kHere;
  void* scalar = here ? static_cast<void*>(&value) : arena_.get() + placements_[index].begin;
  int op = 0;
  must(library.check(
      nccl::ncclRedOpCreatePreMulSum(&op, scalar, static_cast<int>(collective.type),
                                     here ? nccl::kScalarOnHost : nccl::kScalarOnDevice, comm)));
  value = 0;
  const Status submitted = library.submit(collective, made.input, made.output, comm, stream, op);
  nccl::ncclRedOpDestroy(op, comm);
  must(submitted);
}

void Batch::submit_all(nccl::Comm comm, nccl::Stream stream) const {
  for (std::size_t index = 0; index < size(); ++index) submit(index, comm, stream);
}

void Batch::check() const {
  thread_local Bytes found;  // Kept, as fresh pages are the larger part of a large case's time.
  found.resize(std::max(found.size(), expected_.size()));
  must(device_.synchronise());
  must(device_.copy(found.data(), arena_.get(), expected_.size()));
  for (std::size_t index = 0; index < size(); ++index) {
    const Case& call = cases_[index];
    const auto [begin, end, input, output] = placements_[index];
    ASSERT_EQ(first_difference(std::span(expected_).subspan(begin, end - begin),
                               std::span(found).subspan(begin, end - begin), call.collective.type,
                               output - begin, output - begin + example(index).output_bytes()),
              "")
        << text("rank {} of {}, call {}: {}, {}, shifted by {} and {}", rank_, ranks_, index,
                describe(call.collective), call.in_place ? "in place" : "out of place",
                call.input_shift, call.output_shift);
  }
}

void run_cases(const cli::Rank& rank, std::vector<Case> cases) {
  Batch batch(rank.device(), rank.rank(), rank.ranks(), std::move(cases),
              rank.rings().empty() ? Example::Data::kAny : Example::Data::kExact);
  batch.prepare();
  batch.submit_all(rank.comm(), rank.device().stream());
  batch.check();
}

}  // namespace gangway::test
