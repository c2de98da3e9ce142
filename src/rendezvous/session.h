#pragma once

#include <optional>
#include <vector>

#include "rendezvous/messages.h"
#include "rendezvous/unique_id.h"
#include "socket/connection.h"

namespace gangway {

// One rank's side of the rendezvous, which NCCL calls bootstrap. Init makes one and all-gathers
// through it. Each round goes through the Root, in the process that made the unique id.
class Session : Immovable {
 public:
  // Each wait for other ranks lasts at most `timeout`, and draws a warning after `reminder`.
  Session(UniqueId id, int rank, int ranks, std::chrono::milliseconds timeout,
          std::chrono::milliseconds reminder = kForever)
      : id_(std::move(id)), rank_(rank), ranks_(ranks), timeout_(timeout), reminder_(reminder) {}
  ~Session();

  // Starts the root if that falls to this rank.
  Status open();

  bool holds_root() const;
  // For errors, once it is known.
  void name_root_holder(int rank) { holder_ = text("rank {}, which holds the rendezvous,", rank); }

  const Key& key() const { return id_.key; }
  Deadline deadline() const { return after(timeout_); }

  // Everybody's value, by rank.
  template <class T>
  Result<std::vector<T>> all_gather(const T& own, bool last_round = false) {
    return run_round({.last_round = last_round, .contribution = wire::encode(own)})
        .and_then(wire::decode_each<T>);
  }

  // All take part, and each gets only the values of the ranks that it names, in that order.
  template <class T>
  Result<std::vector<T>> gather_from(std::span<const int> ranks, const T& own) {
    return run_round({.contribution = wire::encode(own),
                      .wanted = std::vector(ranks.begin(), ranks.end())})
        .and_then(wire::decode_each<T>);
  }

  // Tells the other ranks that this one has failed. If all it saw was a peer leaving, returns the
  // reason that the root knows for that; otherwise `error`.
  Error abandon(const Error& error);

 private:
  Result<std::vector<std::string>> run_round(Request request);
  Result<Reply> ask(Request request, Deadline deadline, Clock::duration grace);

  UniqueId id_;
  int rank_;
  int ranks_;
  std::chrono::milliseconds timeout_;
  std::chrono::milliseconds reminder_;
  std::optional<Connection> root_;
  std::string holder_ = "the process that made the id, usually rank 0,";
  bool root_knows_ = false;  // That init has failed, or the root cannot be told.
};

}  // namespace gangway
