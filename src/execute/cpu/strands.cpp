#include "execute/cpu/strands.h"

#include "execute/cpu/signalling.h"

namespace gangway {

Turn take_turn(Strand& strand) {
  if (!strand.is_ready(read_flag(strand.own_flag()))) return Turn::kNotReady;
  if (strand.sends()) {
    std::copy_n(strand.buffer(), strand.bytes(), strand.slot());
    write_word(strand.peer_tag(), strand.tag());
  } else {
    if (read_word(strand.own_tag()) != strand.tag()) return Turn::kMismatch;
    std::copy_n(strand.slot(), strand.bytes(), strand.buffer());
  }
  if (strand.lowers()) write_flag(strand.own_flag(), 0);
  post(strand.peer_flag(), strand.signal());
  if (strand.peer_bell() != nullptr) write_flag(*strand.peer_bell(), 1);
  strand.advance();
  return Turn::kMoved;
}

}  // namespace gangway
