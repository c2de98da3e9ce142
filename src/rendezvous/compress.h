#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"

// The root sends every rank what all have said. Neighbouring ranks say nearly the same, so each
// contribution travels as its differences from the one before.

namespace gangway {

std::string compress_contributions(std::span<const std::string> contributions);
Result<std::vector<std::string>> decompress_contributions(std::string_view condensed);

}  // namespace gangway
