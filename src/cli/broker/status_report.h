#pragma once

#include <string>

#include "broker/report.h"

namespace gangway::cli {

std::string status_text(const broker::Report& report);
std::string status_json(const broker::Report& report);

}  // namespace gangway::cli
