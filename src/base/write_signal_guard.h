#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

#include "base/immovable.h"

namespace gangway {

// While it lasts, a write of this thread to a closed pipe or past `ulimit -f` only fails. The
// signals that those raise would end the program.
class WriteSignalGuard : Immovable {
 public:
  WriteSignalGuard() {
    sigset_t pending;
    ::sigpending(&pending);
    ::sigemptyset(&held_);
    for (const int number : {SIGPIPE, SIGXFSZ}) {
      if (::sigismember(&pending, number) == 0) ::sigaddset(&held_, number);
    }
    ::pthread_sigmask(SIG_BLOCK, &held_, &before_);
  }

  ~WriteSignalGuard() {
    const timespec at_once{};
    while (::sigtimedwait(&held_, nullptr, &at_once) > 0) {
    }
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t held_{};
  sigset_t before_{};
};

}  // namespace gangway
