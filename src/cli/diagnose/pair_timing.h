#pragma once

#include "cli/bench/runner.h"
#include "diagnose/doctor/record.h"

namespace gangway::cli {

// Joins the other ranks, and times one pair after another while the rest wait. Every rank ends with
// the same pairs in its record, or with those that were done before an error.
Status time_pairs(const Library& library, const Place& place, const IdSource& get_id,
                  const diagnose::Environment& here, diagnose::Record& record);

}  // namespace gangway::cli
