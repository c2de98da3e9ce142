#pragma once

#include <nlohmann/json.hpp>

#include "diagnose/finding.h"

namespace gangway::diagnose {

using Json = nlohmann::ordered_json;

// In ASCII, so that it cannot steer a terminal either.
inline std::string dumped(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

inline Json or_null(const std::string& value) { return value.empty() ? Json() : Json(value); }
inline Json or_null(double value) { return value > 0 ? Json(value) : Json(); }

Json evidence_json(std::span<const Origin> evidence, bool with_lines = true);
// With snippets for the launcher. Findings about a program have none, and a severity instead.
Json findings_json(std::span<const Finding> findings, std::optional<Launcher> launcher);

}  // namespace gangway::diagnose
