#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "base/error.h"

namespace gangway {

// An Error on its way to another rank.
struct SentError {
  std::uint8_t code = 0;
  std::string cause;
  std::string detail;

  static auto fields(auto& self) { return std::tie(self.code, self.cause, self.detail); }

  static SentError from(const Error& error) {
    return {static_cast<std::uint8_t>(error.code),
            std::string(error.cause == nullptr ? "" : error.cause->id), error.detail};
  }

  Error open() const {
    const bool known = code <= static_cast<std::uint8_t>(Code::kRemote);
    return {.code = known ? static_cast<Code>(code) : Code::kRemote,
            .detail = detail,
            .cause = cause::find(cause)};
  }
};

}  // namespace gangway
