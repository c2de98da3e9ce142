#pragma once

#include <list>

#include "comm/watch/line.h"
#include "comm/watch/pulse.h"

namespace gangway {

struct Letter {
  std::string topic;
  std::string body;
  Connection connection{};  // If it was handed over.
};

// What a rank knows of another.
struct Contact {
  std::list<Line> lines;  // Two, if each called the other.
  PeerPulse pulse;
  std::list<Letter> letters;

  // A rank that has left makes no more calls, but until its lines close it may still write letters.
  Status presence;
  Status reachability;
  Clock::duration absent_for{};
  Clock::duration unreachable_for{};

  Clock::duration awaited_for{};
  bool warned = false;
  bool owes_answer = false;
  Clock::duration silent_for{};
  std::string last_call = "unknown";

  // One line is enough, and keeps the notes in order.
  void send(const Note& note) {
    if (!lines.empty()) lines.front().send(note);
  }

  void close(const Error& why) {
    lines.clear();
    if (presence) presence = fail(why);
    if (reachability) reachability = presence;
  }
};

}  // namespace gangway
