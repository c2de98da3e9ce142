/* Bulk slots, as in src/execute/gpu/fused/lane.cuh. */

#define SLOTS 2
#define MESSAGES 6
#define FILLED 0
#define FREED 1
#define SLOT(sequence) (2 + (sequence) % SLOTS)
#define WORDS 4
#include "memory.pml"

active proctype sender() {
  byte sequence;
  for (sequence : 0 .. MESSAGES - 1) {
    safeguard(1, load(SENDER, FREED) >= sequence + 1 - SLOTS);
    store(SENDER, SLOT(sequence), sequence + 1);
    fence(2, SENDER);
    store(SENDER, FILLED, sequence + 1)
  }
}

active proctype receiver() {
  byte sequence;
  for (sequence : 0 .. MESSAGES - 1) {
    load(RECEIVER, FILLED) >= sequence + 1;
    assert(load(RECEIVER, SLOT(sequence)) == sequence + 1);
    store(RECEIVER, FREED, sequence + 1)
  }
}
