#include "comm/health.h"

#include <algorithm>

#include "cause/sent_error.h"

namespace gangway {
namespace {

constexpr auto kMessageTime = std::chrono::seconds(1);

// Nothing if the neighbour is still there.
Status news_from(const Neighbour& neighbour) {
  const Connection& connection = neighbour.peer.connection;
  if (!poll_until(connection.watch(), Clock::now())) return {};
  GW_ASSIGN(const auto last_words, connection.receive<SentError>(after(kMessageTime)));
  return fail(last_words.open());
}

}  // namespace

Status check_neighbour(const Assembly& assembly, int port) {
  return news_from(
      *std::ranges::find(assembly.neighbours, assembly.neighbourhood.rank_at(port),
                         [](const Neighbour& candidate) { return candidate.peer.rank; }));
}

Status check_brokers(const Assembly& assembly) {
  for (const Neighbour& neighbour : assembly.neighbours) {
    GW_TRY(neighbour.link.method->health());
    Status news = news_from(neighbour);
    if (!news && news.error().cause == &cause::kBrokerLost) return news;
  }
  return {};
}

void tell_neighbours(const Assembly& assembly, const Error& error) {
  Error passed_on = error;
  if (error.code != Code::kRemote) {
    passed_on.code = Code::kRemote;
    passed_on.detail = text("rank {} failed: {}", assembly.neighbourhood.rank(), error.detail);
  }
  for (const Neighbour& neighbour : assembly.neighbours) {
    // One that cannot be told has gone already.
    neighbour.peer.connection.send(SentError::from(passed_on), after(kMessageTime));
  }
}

}  // namespace gangway
