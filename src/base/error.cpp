#include "base/error.h"

#include <system_error>

#include "base/resource_limits.h"

namespace gangway {

Failure fail_errno(std::string_view action, int number) {
  const bool too_many_files = number == EMFILE || number == ENFILE;
  const bool exhausted = too_many_files || number == ENOMEM || number == ENOBUFS;
  return fail(Error{.code = exhausted ? Code::kExhausted : Code::kSystem,
                    .detail = text("{}: {}", action, std::generic_category().message(number)),
                    .cause = too_many_files     ? &cause::kDescriptorLimit
                             : number == ENOMEM ? cause_of_no_memory()
                                                : nullptr,
                    .native = number});
}

std::string describe(const Error& error) {
  if (error.cause == nullptr) return printable(error.detail);
  return text("{} [{}]: {}{}Fix: {}", error.cause->summary, error.cause->id,
              printable(error.detail), error.detail.ends_with('\n') ? "" : ". ", error.cause->fix);
}

}  // namespace gangway
