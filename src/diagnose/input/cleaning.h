#pragma once

#include <string>
#include <string_view>

namespace gangway::diagnose {

// Undoes what terminals, browsers, editors and log collectors do to a line.
void clean_line(std::string_view bytes, std::string& clean);

// Without the "> " of quoting, and the timestamp that a container runtime puts in front.
std::string_view without_margin(std::string_view line);

}  // namespace gangway::diagnose
