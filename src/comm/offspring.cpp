#include "comm/offspring.h"

#include <map>
#include <numeric>
#include <set>

#include "cause/sent_error.h"
#include "rendezvous/hosting.h"

namespace gangway {
namespace {

struct Wish {
  int colour = 0;
  int key = 0;

  static auto fields(auto& self) { return std::tie(self.colour, self.key); }
};

// A failure travels too, so that nobody waits for what will not come.
template <class T>
struct Tidings {
  std::optional<SentError> failure;
  T value{};

  static auto fields(auto& self) { return std::tie(self.failure, self.value); }
};

template <class T>
void post_result(Assembly& parent, int to, const std::string& topic, const Result<T>& result) {
  Tidings<T> tidings{std::nullopt, result.value_or(T{})};
  if (!result) {
    Error error = result.error();
    if (error.code != Code::kRemote) {
      error.detail = text("rank {} failed: {}", parent.rank(), error.detail);
    }
    error.code = Code::kRemote;
    tidings.failure = SentError::from(error);
  }
  parent.control->send_tagged(to, topic, wire::encode(tidings));
}

template <class T>
Result<T> await_result(Assembly& parent, int from, const std::string& topic) {
  // All but wishes come from a rank that has first had to wait for others.
  const auto guard = parent.monitor->watch_wait(
      {.needed = {from}, .awaited = from, .awaited_reports_timeouts = !std::is_same_v<T, Wish>});
  GW_ASSIGN(const std::string body, parent.control->receive_tagged(from, topic));
  GW_ASSIGN(auto tidings, wire::decode<Tidings<T>>(body));
  if (tidings.failure) return fail(tidings.failure->open());
  return std::move(tidings.value);
}

Result<std::vector<Wish>> gather_wishes(Assembly& parent, const std::string& topic, Wish own) {
  // A slow rank must not hide a dead one.
  std::vector<int> all(parent.ranks());
  std::iota(all.begin(), all.end(), 0);
  const auto guard = parent.monitor->watch_wait({.needed = std::move(all)});
  std::vector<Wish> wishes{own};
  for (int rank = 1; rank < parent.ranks(); ++rank) {
    GW_ASSIGN(wishes.emplace_back(), await_result<Wish>(parent, rank, topic));
  }
  return wishes;
}

Result<Members> answer_wishes(Assembly& parent, const std::string& topic, Wish own) {
  const auto wishes = gather_wishes(parent, topic, own);
  std::map<int, std::set<std::pair<int, int>>> colours;
  for (int rank = 0; wishes && rank < parent.ranks(); ++rank) {
    const Wish& wish = (*wishes)[rank];
    if (wish.colour != kNoColour) colours[wish.colour].emplace(wish.key, rank);
  }
  const auto answer_for = [&](int rank) -> Result<Members> {
    GW_TRY(status_of(wishes));
    Members members;
    for (const auto& [key, member] : colours[(*wishes)[rank].colour]) members.push_back(member);
    return members;
  };
  for (int rank = 1; rank < parent.ranks(); ++rank) {
    post_result(parent, rank, topic, answer_for(rank));
  }
  // This rank may have no further part, and end at once.
  for (int rank = 1; wishes && rank < parent.ranks(); ++rank) {
    const auto guard = parent.monitor->watch_wait({.awaited = rank});
    GW_TRY(parent.control->flush(rank));
  }
  return answer_for(0);
}

Result<std::string> spread_fresh_id(Assembly& parent, const std::string& topic,
                                    const Members& members) {
  const auto id = make_fresh_id();
  Result<std::string> packed = id.map(
      [](const UniqueId& fresh) { return std::string(fresh.pack().data(), sizeof(PackedId)); });
  // All are reached first, so that all hear the same.
  for (const int member : std::span(members).subspan(1)) {
    const auto guard = parent.monitor->watch_wait({.awaited = member});
    if (const Status reached = packed ? parent.control->connect(member) : Status(); !reached) {
      packed = fail(reached.error());
      dismiss_root(*id);
    }
  }
  for (const int member : std::span(members).subspan(1)) post_result(parent, member, topic, packed);
  return packed;
}

}  // namespace

Result<Members> agree_on_split(Assembly& parent, const std::string& topic, int colour, int key) {
  if (parent.rank() == 0) return answer_wishes(parent, topic, {colour, key});
  post_result<Wish>(parent, 0, topic, Wish{colour, key});
  return await_result<Members>(parent, 0, topic);
}

Result<InitRequest> conceive(Assembly& parent, const std::string& topic, const Members& members) {
  const auto own = std::ranges::find(members, parent.rank());
  if (own == members.end()) return fail(Code::kRemote, "this rank is not among the new ones");
  HealthMonitor& monitor = *parent.monitor;
  // The new rank 0 is the last to be answered, so no member can end in good order before then.
  const auto terms = std::make_shared<ParentTerms>(ParentTerms{
      monitor.timeouts(), monitor.watch_wait({.needed = members}),
      monitor.watch_wait({.needed = own == members.begin() ? members : Members{members[0]}})});
  GW_ASSIGN(const std::string sent,
            own == members.begin() ? spread_fresh_id(parent, topic + " id", members)
                                   : await_result<std::string>(parent, members[0], topic + " id"));
  PackedId packed{};
  sent.copy(packed.data(), packed.size());
  GW_ASSIGN(UniqueId id, UniqueId::unpack(packed));
  InitRequest request{std::move(id), static_cast<int>(own - members.begin()),
                      static_cast<int>(members.size()),
                      parent.gpu ? std::optional(parent.gpu->context()) : std::nullopt};
  request.parent = terms;
  return request;
}

}  // namespace gangway
