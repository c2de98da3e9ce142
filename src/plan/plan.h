#pragma once

#include <array>
#include <cstdint>

#include "base/portable.h"
#include "topology/neighbourhood.h"

// A plan is one rank's share of a collective, as a table that does not depend on the message size.
//
// The message is cut into parts, and each part into chunks. The table is run once per round, and in
// round r a step works on chunk r - lag of its part, so that a pipeline needs no code of its own.

namespace gangway {

// Bit p stands for port p. The rank's own port is its input when read, its output when written.
using PortSet = std::uint8_t;

GW_PORTABLE constexpr PortSet port_bit(int port) { return static_cast<PortSet>(1U << port); }
GW_PORTABLE constexpr bool contains(PortSet set, int port) { return (set & port_bit(port)) != 0; }
GW_PORTABLE constexpr PortSet without(PortSet set, PortSet removed) {
  return static_cast<PortSet>(set & ~removed);
}

// Reduces its sources in port order, or copies its only one, to each of its destinations.
struct Step {
  PortSet sources = 0;
  PortSet destinations = 0;
  std::uint16_t part = 0;
  std::uint8_t lag = 0;
  // Steps of one phase that use the same channel share its slot, each in a section of its own.
  std::uint8_t from_section = 0;
  std::uint8_t to_section = 0;
  bool receives_partial = false;  // What arrives is already a reduction of several inputs.
  bool completes = false;         // The result has every rank's input in it.
};

// Steps that run between one wait and one signal, using one slot of each channel that they touch.
// Each repeat moves the steps on to the part before, cyclically.
struct Phase {
  std::uint8_t first_step = 0;
  std::uint8_t steps = 0;
  std::uint16_t repeats = 1;
};

struct Plan {
  static constexpr int kMaxSteps = 2 * kMaxPorts - 1;
  static constexpr int kMaxPhases = 6;

  // Where in the buffers each part lies, if not at its own number. A ring numbers parts by
  // position, and all-gather and reduce-scatter keep them by rank.
  const std::uint16_t* place_of_part = nullptr;
  std::uint16_t parts = 1;
  bool input_has_parts = true;  // If not, the buffer is as long as one part.
  bool output_has_parts = true;
  std::uint8_t own_port = 0;
  std::uint8_t sections = 1;  // The same on every rank, as is `parts`.
  std::uint8_t max_lag = 0;
  std::uint8_t phase_count = 0;
  std::array<Phase, kMaxPhases> phases{};
  std::array<Step, kMaxSteps> steps{};

  // Starts a phase; add() puts steps into the latest.
  void begin_phase(int repeats = 1) {
    const Phase before = phase_count == 0 ? Phase{} : phases.at(phase_count - 1);
    phases.at(phase_count++) = {static_cast<std::uint8_t>(before.first_step + before.steps), 0,
                                static_cast<std::uint16_t>(repeats)};
  }

  void add(const Step& step) {
    Phase& phase = phases.at(phase_count - 1);
    steps.at(phase.first_step + phase.steps++) = step;
    if (step.lag > max_lag) max_lag = step.lag;
  }
};

}  // namespace gangway
