/* A slot of a FIFO whose flags take 1 and 0 in turn, as in src/channel/fifo.h. */

#define MESSAGES 6
#define FILLED 0
#define FREED 1
#define SLOT 2
#define WORDS 3
#include "memory.pml"

active proctype sender() {
  byte sequence;
  memory[FREED] = 1;
  for (sequence : 0 .. MESSAGES - 1) {
    safeguard(1, load(SENDER, FREED) != sequence % 2);
    store(SENDER, SLOT, sequence + 1);
    fence(2, SENDER);
    store(SENDER, FILLED, 1 - sequence % 2)
  }
}

active proctype receiver() {
  byte sequence;
  for (sequence : 0 .. MESSAGES - 1) {
    load(RECEIVER, FILLED) != sequence % 2;
    assert(load(RECEIVER, SLOT) == sequence + 1);
    store(RECEIVER, FREED, sequence % 2)
  }
}
