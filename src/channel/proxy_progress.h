#pragma once

namespace gangway {

// Carries what is rung at some doorbells across a network. It has a thread of its own, and a thread
// that waits for it anyway does better to do its work.
class ProxyProgress {
 public:
  // Whether anything moved.
  virtual bool advance() = 0;

 protected:
  ~ProxyProgress() = default;
};

}  // namespace gangway
