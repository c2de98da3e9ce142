#pragma once

#include "comm/assembly.h"

// After init, a neighbour's connection carries only bad news: its last words, or its closing.

namespace gangway {

// An error if the neighbour at this port has gone or failed. To be asked only while waiting for it,
// since one that did its part and left is no fault.
Status check_neighbour(const Assembly& assembly, int port);

// An error if a broker that this rank or a neighbour relies on has gone. Not on two threads at
// once.
Status check_brokers(const Assembly& assembly);

// Spares the neighbours waiting for a rank that has failed.
void tell_neighbours(const Assembly& assembly, const Error& error);

}  // namespace gangway
