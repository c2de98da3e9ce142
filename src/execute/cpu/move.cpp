#include "execute/cpu/move.h"

#include <algorithm>
#include <cstring>

#include "execute/cpu/default_rounding.h"

// The loops here are written for the compiler to vectorise.

namespace gangway {
namespace {

// A tile stays in the first-level cache between its passes.
constexpr std::size_t kTileElements = 1024;

template <class T>
T load(const std::byte* elements, std::size_t index) {
  T value;
  std::memcpy(&value, elements + index * sizeof(T), sizeof(T));
  return value;
}

// Every source is read before anything is written, so the output may be the input.
template <class T>
void reduce_tile(const Move& move, const Slots& slots, const Reduction& reduction,
                 std::size_t offset, std::size_t count) {
  std::array<Wide<T>, kTileElements> tile;
  with_operator(reduction.op, [&](auto op) {
    unsigned sources = move.sources;
    const int first_port = take_port(sources);
    const std::byte* first = move.source(slots, first_port) + offset;
    const float first_scale = move.scale_of(first_port, reduction);
    for (bool started = false; sources != 0; started = true) {
      const int port = take_port(sources);
      const std::byte* next = move.source(slots, port) + offset;
      const float scale = move.scale_of(port, reduction);
      for (std::size_t i = 0; i < count; ++i) {
        const Wide<T> so_far = started ? tile[i] : widen(load<T>(first, i), first_scale);
        tile[i] = combine<op.value>(so_far, widen(load<T>(next, i), scale));
      }
    }
  });
  if (move.divides(reduction)) {
    for (std::size_t i = 0; i < count; ++i) tile[i] = average_of(tile[i], reduction);
  }

  const void* result = tile.data();
  [[maybe_unused]] std::array<T, kTileElements> rounded;
  if constexpr (!std::is_same_v<T, Wide<T>>) {
    for (std::size_t i = 0; i < count; ++i) rounded[i] = narrow<T>(tile[i]);
    result = rounded.data();
  }
  for (unsigned destinations = move.destinations; destinations != 0;) {
    std::memcpy(move.destination(slots, take_port(destinations)) + offset, result,
                count * sizeof(T));
  }
}

void reduce(const Move& move, const Slots& slots, const Reduction& reduction) {
  with_type(reduction.type, [&]<class T>(T /*tag*/) {
    const std::size_t count = move.bytes / sizeof(T);
    for (std::size_t done = 0; done < count; done += kTileElements) {
      reduce_tile<T>(move, slots, reduction, done * sizeof(T),
                     std::min(kTileElements, count - done));
    }
  });
}

#if defined(__x86_64__) && !defined(GANGWAY_SANITIZED)
// Flattening compiles a second copy of everything above, for this target.
[[gnu::target("avx2"), gnu::flatten]] void reduce_with_avx2(const Move& move, const Slots& slots,
                                                            const Reduction& reduction) {
  reduce(move, slots, reduction);
}

auto best_reduce() { return __builtin_cpu_supports("avx2") ? reduce_with_avx2 : reduce; }
#else
auto best_reduce() { return reduce; }
#endif

void carry_out(const Move& move, const Slots& slots, const Reduction& reduction) {
  if (move.reduces()) {
    const DefaultRounding rounding;
    return best_reduce()(move, slots, reduction);
  }
  unsigned sources = move.sources;
  const std::byte* source = move.source(slots, take_port(sources));
  for (unsigned destinations = move.destinations; destinations != 0;) {
    std::memcpy(move.destination(slots, take_port(destinations)), source, move.bytes);
  }
}

// Piece by piece, each with a multiplied copy in place of its input.
void carry_out_multiplied(const Move& move, const Slots& slots, const Reduction& reduction) {
  const DefaultRounding rounding;
  std::array<std::byte, kTileElements * sizeof(double)> product;
  for (std::uint32_t done = 0; done < move.bytes; done += product.size()) {
    Move piece = move;
    piece.bytes = std::min<std::uint32_t>(product.size(), move.bytes - done);
    with_type(reduction.type, [&]<class T>(T /*tag*/) {
      const T factor = value_of<T>(reduction.factor);
      for (std::size_t i = 0; i < piece.bytes / sizeof(T); ++i) {
        const T value = multiply(load<T>(move.input + done, i), factor);
        std::memcpy(&product[i * sizeof(T)], &value, sizeof value);
      }
    });
    piece.input = product.data();
    if (piece.output != nullptr) piece.output += done;
    piece.from_offset += done;
    piece.to_offset += done;
    carry_out(piece, slots, reduction);
  }
}

}  // namespace

void move_on_cpu(const Move& move, const Slots& slots, const Reduction& reduction) {
  (move.multiplies(reduction) ? carry_out_multiplied : carry_out)(move, slots, reduction);
}

}  // namespace gangway
