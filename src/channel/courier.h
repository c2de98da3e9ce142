#pragma once

namespace gangway {

// Carries what is rung at some doorbells across a network. It has a thread of its own, and a thread
// that waits for it anyway does better to do its work.
class Courier {
 public:
  // Whether anything moved.
  virtual bool advance() = 0;
  // Whether a message has been started and needs more of that.
  virtual bool is_sending() = 0;

 protected:
  ~Courier() = default;
};

}  // namespace gangway
