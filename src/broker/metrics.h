#pragma once

#include <string>

#include "broker/report.h"

namespace gangway::broker {

// In Prometheus's text format.
std::string metrics_text(const Report& report);

}  // namespace gangway::broker
