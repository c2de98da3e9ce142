/* Passes over one slot of a FIFO with wake flags, as in src/execute/gpu/sendrecv/launcher.h. Here no last pass
   polls, so that a lost wake-up shows as a hang. */

#define MESSAGES 3
#define FLAG(rank) (rank)
#define WAKE_FLAG(rank) (2 + (rank))
#define WORDS 4
#include "memory.pml"

/* The sender's flag is "freed", and the receiver's "filled". */
proctype end_of_fifo(byte rank) {
  byte sequence;
  do
  :: store(rank, WAKE_FLAG(rank), 0);
     fence(1, rank); /* The stream's write has landed when the kernel starts. */
     do
     :: sequence < MESSAGES && load(rank, FLAG(rank)) != sequence % 2 ->
        store(rank, FLAG(1 - rank), (sequence + 1 - rank) % 2);
        fence(2, rank);
        store(rank, WAKE_FLAG(1 - rank), 1);
        sequence++
     :: else -> break
     od;
     if
     :: sequence == MESSAGES -> break
     :: else -> load(rank, WAKE_FLAG(rank)) != 0
     fi
  od
}

init {
  memory[FLAG(SENDER)] = 1;
  run end_of_fifo(SENDER);
  run end_of_fifo(RECEIVER)
}
