#pragma once

#include <cstdint>
#include <string>

// Machines, made of the containers that isolated() starts.

namespace gangway::test {

// Gives this rank that machine's boot id and meeting directory. Before it makes an id or joins.
void move_to_machine(int machine);

// Empty if tc and nft can do what follows in a container here.
const std::string& why_no_shaping();
// Lets this rank's container send 5 Mbit/s.
void slow_down_link();
// Drops 3% of the packets that come to this rank's container, at random.
void make_link_lossy();

// All that this rank's container has put on the bridge, headers included.
std::uint64_t bytes_on_the_wire();

}  // namespace gangway::test

#define SKIP_WITHOUT_SHAPING() \
  if (!::gangway::test::why_no_shaping().empty()) GTEST_SKIP() << ::gangway::test::why_no_shaping()
