#pragma once

#include <span>

#include "diagnose/message_kinds.h"

namespace gangway::diagnose {

struct MessagePattern {
  MessageKind kind;
  const char* pattern;  // Its groups are the sign's values.
};

std::span<const MessagePattern> message_patterns();

}  // namespace gangway::diagnose
