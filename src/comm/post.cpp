#include "comm/post.h"

#include "cause/catalogue.h"
#include "rendezvous/dial.h"

namespace gangway {
namespace {

constexpr const char* kPrivateTopic = "connection";

Result<Dialled> call_rank(const Assembly& assembly, int rank) {
  const Endpoint& endpoint = assembly.roster.endpoints[rank];
  auto dialled = dial({endpoint, key_for_listener(assembly.roster.key, endpoint.name),
                       assembly.rank(), text("rank {}", rank), after(2 * kHandshakeTime)});
  if (dialled || dialled.error().code != Code::kSystem) return dialled;
  return fail(cause::kPeerLost, "rank {} no longer answers; {}", rank, dialled.error().detail);
}

}  // namespace

Status provide_line(Assembly& assembly, int rank) {
  if (assembly.watch->has_line(rank)) return {};
  GW_ASSIGN(auto dialled, call_rank(assembly, rank));
  GW_TRY(dialled.connection.send(Note{Note::kGreeting}, after(kHandshakeTime)));
  assembly.watch->add_line(rank, std::move(dialled.connection));
  return {};
}

Status post_letter(Assembly& assembly, int to, const std::string& topic, std::string body) {
  GW_TRY(provide_line(assembly, to));
  assembly.watch->send(to, {Note::kLetter, std::move(body), topic});
  return {};
}

Result<Letter> await_letter(Assembly& assembly, int from, const std::string& topic) {
  // Without a line, the sender's death would go unnoticed.
  GW_TRY(provide_line(assembly, from));
  for (const Deadline deadline = after(assembly.roster.patience); !passed(deadline);) {
    GW_ASSIGN(auto letter, assembly.watch->take_letter(from, topic));
    if (letter) return std::move(*letter);
    GW_TRY(check_interruption());
  }
  return fail(cause::kRankMissing, "rank {} did not make the matching call", from);
}

Result<Peer> connect_privately(Assembly& assembly, int rank) {
  if (rank < assembly.rank()) {
    GW_ASSIGN(auto letter, await_letter(assembly, rank, kPrivateTopic));
    return Peer{rank, std::move(letter.connection), "the addresses that it called"};
  }
  GW_ASSIGN(auto dialled, call_rank(assembly, rank));
  GW_TRY(dialled.connection.send(Note{Note::kHandOver, "", kPrivateTopic}, after(kHandshakeTime)));
  return Peer{rank, std::move(dialled.connection), std::move(dialled.passed_over)};
}

}  // namespace gangway
