#include "base/error.h"

#include <system_error>

namespace gangway {

Failure fail_errno(std::string_view action, int number) {
  const bool exhausted =
      number == ENOMEM || number == EMFILE || number == ENFILE || number == ENOBUFS;
  return fail(Error{.code = exhausted ? Code::kExhausted : Code::kSystem,
                    .detail = text("{}: {}", action, std::generic_category().message(number)),
                    .native = number});
}

std::string describe(const Error& error) {
  if (error.cause == nullptr) return printable(error.detail);
  return text("{} [{}]: {}{}Fix: {}", error.cause->summary, error.cause->id,
              printable(error.detail), error.detail.ends_with('\n') ? "" : ". ", error.cause->fix);
}

}  // namespace gangway
