#include "base/interruption.h"

namespace gangway {
namespace {

thread_local Interruption* current_interruption = nullptr;

}  // namespace

Interruption::Scope::Scope(Interruption* interruption)
    : outer_(std::exchange(current_interruption, interruption)) {}

Interruption::Scope::~Scope() { current_interruption = outer_; }

Interruption* Interruption::current() { return current_interruption; }

void Interruption::raise(const Error& reason) {
  std::call_once(once_, [&] {
    reason_ = reason;
    raised_ = true;
    wake_fd_.wake();
  });
}

Status Interruption::status() const {
  if (raised_) return fail(reason_);
  return {};
}

Status check_interruption() {
  return current_interruption == nullptr ? Status() : current_interruption->status();
}

}  // namespace gangway
