#include "comm/init/split.h"

#include <map>
#include <numeric>
#include <set>

#include "base/sent_error.h"
#include "rendezvous/hosting.h"

namespace gangway {
namespace {

struct SplitRequest {
  int colour = 0;
  int key = 0;

  static auto fields(auto& self) { return std::tie(self.colour, self.key); }
};

// A failure travels too, so that nobody waits for what will not come.
template <class T>
struct WireResult {
  std::optional<SentError> failure;
  T value{};

  static auto fields(auto& self) { return std::tie(self.failure, self.value); }
};

ControlPlane& control_of(const Communicator& parent) { return parent.resources().peers->control(); }

template <class T>
void send_result(const Communicator& parent, int to, const std::string& tag,
                 const Result<T>& result) {
  WireResult<T> sent{std::nullopt, result.value_or(T{})};
  if (!result) {
    Error error = result.error();
    if (error.code != Code::kRemote) {
      error.detail = text("rank {} failed: {}", parent.rank(), error.detail);
    }
    error.code = Code::kRemote;
    sent.failure = SentError::from(error);
  }
  control_of(parent).send_tagged(to, tag, wire::encode(sent));
}

template <class T>
Result<T> receive_result(const Communicator& parent, int from, const std::string& tag) {
  // All but requests come from a rank that has first had to wait for others.
  const auto guard = parent.resources().monitor->watch_wait(
      {.needed = {from},
       .awaited = from,
       .awaited_reports_timeouts = !std::is_same_v<T, SplitRequest>});
  GW_ASSIGN(const std::string body, control_of(parent).receive_tagged(from, tag));
  GW_ASSIGN(auto sent, wire::decode<WireResult<T>>(body));
  if (sent.failure) return fail(sent.failure->open());
  return std::move(sent.value);
}

Result<std::vector<SplitRequest>> gather_requests(const Communicator& parent,
                                                  const std::string& tag, SplitRequest own) {
  // A slow rank must not hide a dead one.
  std::vector<int> all(parent.ranks());
  std::iota(all.begin(), all.end(), 0);
  const auto guard = parent.resources().monitor->watch_wait({.needed = std::move(all)});
  std::vector<SplitRequest> requests{own};
  for (int rank = 1; rank < parent.ranks(); ++rank) {
    GW_ASSIGN(requests.emplace_back(), receive_result<SplitRequest>(parent, rank, tag));
  }
  return requests;
}

Result<Members> answer_requests(const Communicator& parent, const std::string& tag,
                                SplitRequest own) {
  const auto requests = gather_requests(parent, tag, own);
  std::map<int, std::set<std::pair<int, int>>> colours;
  for (int rank = 0; requests && rank < parent.ranks(); ++rank) {
    const SplitRequest& request = (*requests)[rank];
    if (request.colour != kNoColour) colours[request.colour].emplace(request.key, rank);
  }
  const auto answer_for = [&](int rank) -> Result<Members> {
    GW_TRY(status_of(requests));
    Members members;
    for (const auto& [key, member] : colours[(*requests)[rank].colour]) members.push_back(member);
    return members;
  };
  for (int rank = 1; rank < parent.ranks(); ++rank) {
    send_result(parent, rank, tag, answer_for(rank));
  }
  // This rank may have no further part, and end at once.
  for (int rank = 1; requests && rank < parent.ranks(); ++rank) {
    const auto guard = parent.resources().monitor->watch_wait({.awaited = rank});
    GW_TRY(control_of(parent).flush(rank));
  }
  return answer_for(0);
}

Result<std::string> broadcast_fresh_id(const Communicator& parent, const std::string& tag,
                                       const Members& members) {
  const auto id = make_fresh_id();
  Result<std::string> packed = id.map(
      [](const UniqueId& fresh) { return std::string(fresh.pack().data(), sizeof(PackedId)); });
  // Every member is connected before any is sent the id, so that all get it or all get the error.
  for (const int member : std::span(members).subspan(1)) {
    const auto guard = parent.resources().monitor->watch_wait({.awaited = member});
    if (const Status reached = packed ? control_of(parent).connect(member) : Status(); !reached) {
      packed = fail(reached.error());
      dismiss_root(*id);
    }
  }
  for (const int member : std::span(members).subspan(1)) send_result(parent, member, tag, packed);
  return packed;
}

}  // namespace

Result<Members> agree_on_split(const Communicator& parent, const std::string& tag, int colour,
                               int key) {
  if (parent.rank() == 0) return answer_requests(parent, tag, {colour, key});
  send_result<SplitRequest>(parent, 0, tag, SplitRequest{colour, key});
  return receive_result<Members>(parent, 0, tag);
}

Result<InitRequest> prepare_child(const Communicator& parent, const std::string& tag,
                                  const Members& members) {
  const auto own = std::ranges::find(members, parent.rank());
  if (own == members.end()) return fail(Code::kRemote, "this rank is not among the new ones");
  HealthMonitor& monitor = *parent.resources().monitor;
  // The new rank 0 is the last to be answered, so no member can end in good order before then.
  const auto child = std::make_shared<ChildInit>(ChildInit{
      monitor.timeouts(), monitor.watch_wait({.needed = members}),
      monitor.watch_wait({.needed = own == members.begin() ? members : Members{members[0]}})});
  GW_ASSIGN(const std::string sent,
            own == members.begin() ? broadcast_fresh_id(parent, tag + " id", members)
                                   : receive_result<std::string>(parent, members[0], tag + " id"));
  PackedId packed{};
  sent.copy(packed.data(), packed.size());
  GW_ASSIGN(UniqueId id, UniqueId::unpack(packed));
  InitRequest request{
      std::move(id), static_cast<int>(own - members.begin()), static_cast<int>(members.size()),
      parent.resources().gpu ? std::optional(parent.resources().gpu->context()) : std::nullopt};
  request.parent = child;
  return request;
}

}  // namespace gangway
