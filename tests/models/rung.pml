/* Passes over one slot of a pipe with bells, as in src/execute/exchange/launcher.h. Here no last pass
   polls, so that a ring that is lost shows as a hang. */

#define MESSAGES 3
#define FLAG(rank) (rank)
#define BELL(rank) (2 + (rank))
#define WORDS 4
#include "memory.pml"

/* The sender's flag is "freed", and the receiver's "filled". */
proctype end_of_pipe(byte rank) {
  byte sequence;
  do
  :: store(rank, BELL(rank), 0);
     fence(1, rank); /* The stream's write has landed when the kernel starts. */
     do
     :: sequence < MESSAGES && load(rank, FLAG(rank)) != sequence % 2 ->
        store(rank, FLAG(1 - rank), (sequence + 1 - rank) % 2);
        fence(2, rank);
        store(rank, BELL(1 - rank), 1);
        sequence++
     :: else -> break
     od;
     if
     :: sequence == MESSAGES -> break
     :: else -> load(rank, BELL(rank)) != 0
     fi
  od
}

init {
  memory[FLAG(SENDER)] = 1;
  run end_of_pipe(SENDER);
  run end_of_pipe(RECEIVER)
}
