/* Flags that their reader lowers. With -DSLOTS=1 it is a doorbell. With 2 it is
   src/execute/gpu/stream/, which waits for either flag and takes the slots in turn. */

#define MESSAGES 6
#define FILLED(slot) (slot)
#define FREED(slot) (2 + (slot))
#define SLOT(slot) (4 + (slot))
#define WORDS 6
#include "memory.pml"

#define TURN (sequence % SLOTS)

active proctype sender() {
  byte sequence;
  memory[FREED(0)] = 1;
  memory[FREED(1)] = (SLOTS == 2);
  for (sequence : 0 .. MESSAGES - 1) {
    load(SENDER, FREED(0)) || load(SENDER, FREED(1));
    store(SENDER, SLOT(TURN), sequence + 1);
    store(SENDER, FREED(TURN), 0);
    fence(1, SENDER);
    store(SENDER, FILLED(TURN), 1)
  }
}

active proctype receiver() {
  byte sequence;
  for (sequence : 0 .. MESSAGES - 1) {
    load(RECEIVER, FILLED(0)) || load(RECEIVER, FILLED(1));
    assert(load(RECEIVER, SLOT(TURN)) == sequence + 1);
    store(RECEIVER, FILLED(TURN), 0);
    fence(2, RECEIVER);
    store(RECEIVER, FREED(TURN), 1)
  }
}
