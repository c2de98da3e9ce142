#pragma once

#include <optional>

#include "rendezvous/connection.h"

namespace gangway {

// What two ranks say to each other after init.
struct Note {
  enum Kind : std::uint8_t {
    kFailed = 1,  // A SentError, which ends the communicator on every rank.
    kLeft,        // How the rank stopped taking part.
    kInquiry,     // From a rank that waits: its latest collectives.
    kAnswer,      // The last call of the rank that it asked.
    kLetter,      // For a thread of the program, which asks for it by its topic.
    kObituary,    // The body is a rank that has ended with its sockets still open.
    kGreeting,    // A caller's first, unless it hands the connection over.
    kHandOver,    // A letter that brings its connection along.
  };

  std::uint8_t kind = 0;
  std::string body{};
  std::string topic{};

  static auto fields(auto& self) { return std::tie(self.kind, self.body, self.topic); }
};

// A connection that never blocks, since one thread serves many and a peer may be stopped.
class Line {
 public:
  explicit Line(Connection connection) : connection_(std::move(connection)) {}

  // Nothing is said to a caller before its greeting, since it may want the connection for a link.
  bool awaits_greeting = false;

  pollfd watch() const;

  void send(const Note& note);
  // Sends what it can of the backlog. Gives the next note if all of it has come, and reads no
  // further.
  Result<std::optional<Note>> advance();

  Connection take_connection() { return std::move(connection_); }

 private:
  void flush();

  Connection connection_;
  std::string backlog_;
  std::string received_;
  std::optional<std::uint32_t> body_bytes_;
};

}  // namespace gangway
