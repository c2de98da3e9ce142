// Prints docs/causes.md from the registry. test_repository.py holds the page to this.

#include <cctype>
#include <cstdio>

#include "base/error.h"

namespace gangway {
namespace {

std::string sentence(std::string_view words) {
  std::string whole(words);
  if (!whole.starts_with("gangway")) whole[0] = static_cast<char>(std::toupper(whole[0]));
  return whole + ".";
}

const char* nccl_code_of(Code code) {
  switch (code) {
    case Code::kCuda: return "ncclUnhandledCudaError";
    case Code::kInvalidArgument: return "ncclInvalidArgument";
    case Code::kInvalidUsage: return "ncclInvalidUsage";
    case Code::kRemote: return "ncclRemoteError";
    default: return "ncclSystemError";
  }
}

std::string table_of(Cause::Group group) {
  const bool has_code = group == Cause::kFailure;
  std::string table = has_code ? "| id | result | meaning | fix |\n|---|---|---|---|\n"
                               : "| id | meaning | fix |\n|---|---|---|\n";
  for (const Cause* cause : cause::kAll) {
    if (cause->group != group) continue;
    table += text("| `{}` | {}{} | {}{} |\n", cause->id,
                  has_code ? text("`{}` | ", nccl_code_of(cause->code)) : "",
                  sentence(cause->summary), sentence(cause->fix),
                  cause->for_stock ? text(" On stock NCCL, {}.", cause->for_stock->fix) : "");
  }
  return table;
}

std::string page() {
  return text(R"(# Causes

<!-- Generated from src/cause/causes.def: build/tests/causes_page > docs/causes.md -->

Errors, refusals and findings carry one of these ids, in brackets in messages and as `cause` in JSON.
An id never changes its meaning. `gangwayCauseExplain` gives a program the same words.

## Why a route was refused

{}
## Why a call failed

A rank that fails because another did gets `ncclRemoteError`, with that rank's cause.

{}
## What explain, doctor and topo find

These hold for any job, with or without gangway, and their fixes are for stock NCCL or UCX. The
commands also report the ids above where those apply.

{}
## What run --check finds

{})",
              table_of(Cause::kRefusal), table_of(Cause::kFailure), table_of(Cause::kSetupFault),
              table_of(Cause::kProgramFault));
}

}  // namespace
}  // namespace gangway

int main() { return std::fputs(gangway::page().c_str(), stdout) < 0 ? 1 : 0; }
