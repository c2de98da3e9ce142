#pragma once

#include <algorithm>
#include <functional>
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
  bool reported_dead = false;
  std::list<Letter> letters;
  std::vector<std::function<Status()>> checks;  // Of the links to it.
  Clock::duration broken_for{};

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
    const auto line = std::ranges::find(lines, false, &Line::awaits_greeting);
    if (line != lines.end()) line->send(note);
  }

  void close(const Error& why) {
    lines.clear();
    if (presence) presence = fail(why);
    if (reachability) reachability = presence;
  }
};

}  // namespace gangway
