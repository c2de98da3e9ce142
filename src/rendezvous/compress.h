#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"

namespace gangway {

// What the ranks have said in one round, as the root sends it to each of them. All say nearly the
// same, so zlib makes it several times smaller.
struct Compressed {
  std::uint64_t plain_bytes = 0;
  std::string deflated{};

  static auto fields(auto& self) { return std::tie(self.plain_bytes, self.deflated); }

  static Result<Compressed> of(const std::vector<std::string>& contributions);
  Result<std::vector<std::string>> open() const;
};

}  // namespace gangway
