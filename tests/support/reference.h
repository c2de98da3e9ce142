#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plan/collective.h"

// What the documentation says that a collective gives, written plainly and with none of the
// library's code.

namespace gangway::test {

using Bytes = std::vector<std::byte>;

// An element's code, in the low bytes.
using Element = std::uint64_t;

bool is_floating(DataType type);
double value_of(DataType type, Element code);
// To nearest, ties to even.
Element code_of(DataType type, double value);

// In rank order, rounded to `type` once.
Element reduce(DataType type, Operator op, std::span<const Element> inputs);

// One collective's data on every rank, as a function of a seed. A send stands for all ranks sending
// to the one that is `root` ahead.
class Example {
 public:
  enum class Data {
    kAny,    // Needs rounding; has subnormals, infinities and NaNs.
    kExact,  // Gives the same result in any order, as a ring needs.
  };

  Example(const Collective& collective, int ranks, std::uint64_t seed, Data data,
          bool premultiplied = false);

  std::size_t input_bytes() const;
  std::size_t output_bytes() const;
  bool has_input(int rank) const;
  bool has_output(int rank) const;
  // Where the smaller buffer lies in the larger, for a call in place.
  std::size_t input_offset_in_place(int rank) const;
  std::size_t output_offset_in_place(int rank) const;

  // What the rank multiplies its input by, in a pre-multiplied sum.
  Element factor(int rank) const;
  void write_input(int rank, std::byte* buffer) const;
  void write_output(int rank, std::byte* buffer) const;

 private:
  Element input(int rank, std::size_t index) const;
  Element reduced(std::size_t index) const;

  Collective collective_;
  int ranks_;
  std::uint64_t seed_;
  Data data_;
  bool premultiplied_;
};

// Empty if the bytes agree. In the `elements` given, a float's or double's NaN equals any other.
std::string first_difference(std::span<const std::byte> expected, std::span<const std::byte> found,
                             DataType type, std::size_t elements_begin, std::size_t elements_end);

std::string describe(const Collective& collective);

}  // namespace gangway::test
