#pragma once

#include <map>
#include <memory>

#include "rendezvous/acceptor.h"
#include "rendezvous/messages.h"

namespace gangway {

// The meeting point of one communicator's init. It gathers what each rank says and tells all, or
// tells all the first thing that went wrong.
class Root {
 public:
  Root(std::unique_ptr<Acceptor> acceptor, const Bell& stop)
      : acceptor_(std::move(acceptor)), stop_(stop) {}

  // Returns when init is over, either way, or `stop` rings.
  void serve();

 private:
  struct Member {
    Connection connection;
    std::string sender;
    std::optional<std::string> contribution;
    std::optional<std::vector<int>> wanted{};
    bool holds_root = false;
  };

  Status run_rounds();
  Status gather();
  Status hear_members();
  void answer();
  Status admit(Acceptor::Arrival arrival);
  Status record(int rank, Request request);
  std::string name_the_missing() const;
  void spread(const Error& error);

  std::unique_ptr<Acceptor> acceptor_;
  const Bell& stop_;
  std::map<int, Member> members_;
  Descriptor
      speakers_;  // An epoll of them, so that hearing one costs the same however many there are.
  std::vector<Acceptor::Arrival> turned_away_;  // Not yet told why.
  int ranks_ = 0;
  int heard_ = 0;
  bool first_round_ = true;
  bool last_round_ = false;
  Deadline deadline_ = kNever;
  Deadline reminder_ = kNever;
};

}  // namespace gangway
