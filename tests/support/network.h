#pragma once

#include <cstdint>

// Machines, made of the containers that isolated() starts.

namespace gangway::test {

// Gives this rank that machine's boot id and meeting directory. Before it makes an id or joins.
void move_to_machine(int machine);

// All that this rank's container has put on the bridge, headers included.
std::uint64_t bytes_on_the_wire();

}  // namespace gangway::test
