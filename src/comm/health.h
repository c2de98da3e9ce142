#pragma once

#include "comm/setup.h"

// After init, a neighbour's connection carries only bad news: its last words, or its closing.

namespace gangway {

// An error if the neighbour at this port has gone or failed. To be asked only while waiting for it,
// since one that did its part and left is no fault.
Status check_neighbour(const Assembly& assembly, int port);

// Spares the neighbours waiting for a rank that has failed.
void tell_neighbours(const Assembly& assembly, const Error& error);

}  // namespace gangway
