#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

#include "base/immovable.h"
#include "base/text.h"
#include "cause/catalogue.h"

namespace gangway {

// Errors are values. A function that can fail returns a Result or a Status, makes its error with
// fail(), and passes one on with GW_TRY or GW_ASSIGN. The C ABI turns it into a result code.
struct Error {
  Code code = Code::kInternal;
  std::string detail;
  const Cause* cause = nullptr;
  int native = 0;      // The errno or CUresult behind it, if any.
  bool shown = false;  // It has been printed, or is of the program's own making.
};

template <class T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

inline Failure fail(Error error) { return Failure(std::move(error)); }

template <class... Args>
Failure fail(Code code, fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return fail(Error{.code = code, .detail = text<Args...>(pattern, arguments...)});
}

template <class... Args>
Failure fail(const Cause& cause, fmt::format_string<const Args&...> pattern,
             const Args&... arguments) {
  return fail(
      Error{.code = cause.code, .detail = text<Args...>(pattern, arguments...), .cause = &cause});
}

inline Failure in_progress() { return fail(Error{.code = Code::kInProgress, .detail = ""}); }

Failure fail_errno(std::string_view action, int number = errno);

// Turns the usual "-1 and errno" into a Status.
inline Status check_errno(long returned, std::string_view action) {
  if (returned < 0) return fail_errno(action);
  return {};
}

inline void keep_first_error(Status& first, Status next) {
  if (first) first = std::move(next);
}

template <class T>
Status status_of(const Result<T>& result) {
  if (result) return {};
  return fail(result.error());
}

// The whole story for a person: the cause, the evidence and the fix.
std::string describe(const Error& error);

}  // namespace gangway

#define GW_TRY(expression)                                  \
  do {                                                      \
    if (auto gw_status = (expression); !gw_status) {        \
      return ::gangway::fail(std::move(gw_status.error())); \
    }                                                       \
  } while (false)

#define GW_PASTE_EXPANDED(a, b) a##b
#define GW_PASTE(a, b) GW_PASTE_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define GW_ASSIGN_THROUGH(result, target, expression)             \
  auto result = (expression);                                     \
  if (!result) return ::gangway::fail(std::move(result.error())); \
  target = std::move(*result)
// NOLINTEND(bugprone-macro-parentheses)

#define GW_ASSIGN(target, expression) \
  GW_ASSIGN_THROUGH(GW_PASTE(gw_result_, __COUNTER__), target, expression)
