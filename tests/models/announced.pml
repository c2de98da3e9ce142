/* Packets in a slot of a FIFO, as in src/channel/fifo.h, with a shorter cycle of flags. A word holds a
   packet, whose flag follows from its data. It may be read before "filled" comes, or after. */

#define CYCLE 4
#define MESSAGES 9
#define FILLED 0
#define FREED 1
#define PACKET 2
#define WORDS 3
#include "memory.pml"

#define has_flag(packet) ((packet) != 0 && ((packet) - 1) % CYCLE == sequence % CYCLE)

byte small_ones; /* A bit for each message, which both ends know from its size. */
#define IN_PACKETS ((small_ones >> (sequence % 8)) & 1)

proctype sender() {
  byte sequence;
  memory[FREED] = 1;
  for (sequence : 0 .. MESSAGES - 1) {
    load(SENDER, FREED) != sequence % 2;
    if
    :: IN_PACKETS -> store(SENDER, PACKET, sequence + 1)
    :: else
    fi;
    store(SENDER, FILLED, 1 - sequence % 2)
  }
}

proctype receiver() {
  byte sequence;
  for (sequence : 0 .. MESSAGES - 1) {
    d_step {
      !IN_PACKETS || has_flag(load(RECEIVER, PACKET));
      assert(!IN_PACKETS || load(RECEIVER, PACKET) == sequence + 1)
    }
    load(RECEIVER, FILLED) != sequence % 2;
    if
    :: LEAVE_OUT != 1 && (sequence + 1) % (CYCLE / 2) == 0 ->
       store(RECEIVER, PACKET, 0);
       fence(2, RECEIVER)
    :: else
    fi;
    store(RECEIVER, FREED, sequence % 2)
  }
}

init {
  select (small_ones : 0 .. 255);
  run sender();
  run receiver()
}
