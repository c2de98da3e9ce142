#pragma once

#include <span>

#include "topology/machine.h"

namespace gangway {

// One machine from several partial views of it, whatever their order. GPUs are matched by PCI
// address, which containers leave alone. A link that either end reported is then known at both.
Machine merge(std::span<const Machine> views);

}  // namespace gangway
