/* Packets on a mesh, as in src/execute/gpu/fused/one_shot_block.cuh. A call has data for either rank, both or none. */

#define CALLS 4
#define EPOCH_FLAG(rank) (4 * (rank) + call % 2)
#define PACKET(rank) (4 * (rank) + 2 + call % 2)
#define WORDS 8
#include "memory.pml"

#define receives(rank) (pattern >> (2 * call + (rank)) & 1)

byte pattern;

inline take(word) {
  load(own, word) != 0;
  assert(load(own, word) == call + 1);
  store(own, word, 0)
}

proctype block(byte own) {
  byte call;
  for (call : 0 .. CALLS - 1) {
    if
    :: LEAVE_OUT != 1 -> store(own, EPOCH_FLAG(1 - own), call + 1)
    :: else
    fi;
    if
    :: receives(1 - own) -> store(own, PACKET(1 - own), call + 1)
    :: else
    fi;
    if
    :: LEAVE_OUT != 1 -> take(EPOCH_FLAG(own))
    :: else
    fi;
    if
    :: receives(own) -> take(PACKET(own))
    :: else
    fi;
    fence(2, own) /* The kernel ends. */
  }
}

init {
  byte position;
  for (position : 0 .. 2 * CALLS - 1) {
    if
    :: pattern = pattern | 1 << position
    :: skip
    fi
  }
  run block(0);
  run block(1)
}
