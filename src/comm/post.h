#pragma once

#include "comm/assembly.h"

// Letters between any two ranks of a communicator. Ranks that are no neighbours call each other.

namespace gangway {

// The next two do this themselves.
Status provide_line(Assembly& assembly, int rank);

Status post_letter(Assembly& assembly, int to, const std::string& topic, std::string body);

// Fails if the sender has gone, or takes longer than init may.
Result<Letter> await_letter(Assembly& assembly, int from, const std::string& topic);

// A connection that the watch does not read. Both ranks call it, in their own time.
Result<Peer> connect_privately(Assembly& assembly, int rank);

}  // namespace gangway
