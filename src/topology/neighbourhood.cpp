#include "topology/neighbourhood.h"

namespace gangway {

Neighbourhood::Neighbourhood(int rank, int ranks, Form form)
    : form_(form), rank_(rank), ranks_(ranks) {
  for (int other = 0; other < ranks; ++other) {
    if (form == Form::kMesh || other == rank || other == previous() || other == next()) {
      members_.at(ports_++) = other;
    }
  }
}

int Neighbourhood::port_of(int rank) const {
  for (int port = 0; port < ports_; ++port) {
    if (members_[port] == rank) return port;
  }
  return -1;
}

}  // namespace gangway
