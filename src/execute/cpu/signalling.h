#pragma once

#include <chrono>

#include "channel/layout.h"

// Signals between CPUs. `note` says that the reader sleeps on a futex and must be woken.

namespace gangway {

void post(Signal& signal, std::uint32_t value);

// Whether the signal reached `wanted` within about `patience`. Spins first unless the cores are
// `crowded`, when spinning would only keep the awaited rank from running; then yields, then sleeps.
bool await(Signal& signal, std::uint32_t wanted, bool crowded, std::chrono::milliseconds patience);

// The cores that this thread may run on.
int usable_cores();

}  // namespace gangway
