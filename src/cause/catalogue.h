#pragma once

#include "cause/cause.h"

// Defines a constant for each entry of cause/causes.def, and finds one by its id.

#define GW_REFUSAL(name, ...) GW_CAUSE(name, Cause::kRefusal, Code::kSystem, __VA_ARGS__)
#define GW_FAILURE(name, id, code, ...) GW_CAUSE(name, Cause::kFailure, Code::code, id, __VA_ARGS__)
#define GW_SETUP_FAULT(name, ...) GW_CAUSE(name, Cause::kSetupFault, Code::kSystem, __VA_ARGS__)
#define GW_PROGRAM_FAULT(name, ...) GW_CAUSE(name, Cause::kProgramFault, Code::kSystem, __VA_ARGS__)

namespace gangway::cause {

#define GW_CAUSE(name, ...) inline constexpr Cause name{__VA_ARGS__};
#include "cause/causes.def"
#undef GW_CAUSE

#define GW_CAUSE(name, ...) &(name),
inline constexpr std::array kAll{
#include "cause/causes.def"
};
#undef GW_CAUSE

constexpr const Cause* find(std::string_view id) {
  for (const Cause* cause : kAll) {
    if (cause->id == id) return cause;
  }
  return nullptr;
}

}  // namespace gangway::cause
