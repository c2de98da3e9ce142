#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

// The encoding of control messages. A message lists its members once, for both directions:
//
//   static auto fields(auto& self) { return std::tie(self.rank, self.name); }

namespace gangway::wire {

static_assert(std::endian::native == std::endian::little, "integers travel as they lie in memory");

template <class T>
concept Message = requires(T& message) {
  T::fields(message);
};

// An enumeration has a fixed underlying type, and may arrive with any value of that type.
template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  template <class T>
  requires Number<T>
  void put(T value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void put(const std::string& value) {
    put(static_cast<std::uint32_t>(value.size()));
    bytes_ += value;
  }
  template <std::size_t kSize>
  void put(const std::array<std::uint8_t, kSize>& values) {
    bytes_.append(reinterpret_cast<const char*>(values.data()), kSize);
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put(static_cast<std::uint32_t>(values.size()));
    for (const T& value : values) put(value);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <Message T>
  void put(const T& message) {
    std::apply([this](const auto&... field) { (this->put(field), ...); }, T::fields(message));
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Each get() is false if the input ends too soon. Memory grows only with what was really read.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  requires Number<T>
  bool get(T& value) { return copy(&value, sizeof value); }
  bool get(bool& value) {
    std::uint8_t byte = 0;
    const bool read = get(byte);
    value = byte != 0;
    return read;
  }
  bool get(std::string& value) {
    std::uint32_t size = 0;
    if (!get(size) || size > rest_.size()) return false;
    value = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }
  template <std::size_t kSize>
  bool get(std::array<std::uint8_t, kSize>& values) {
    return copy(values.data(), kSize);
  }
  template <class T>
  bool get(std::vector<T>& values) {
    std::uint32_t size = 0;
    if (!get(size)) return false;
    while (values.size() < size) {
      if (!get(values.emplace_back())) return false;
    }
    return true;
  }
  template <class T>
  bool get(std::optional<T>& value) {
    bool present = false;
    return get(present) && (!present || get(value.emplace()));
  }
  template <Message T>
  bool get(T& message) {
    return std::apply([this](auto&... field) { return (this->get(field) && ...); },
                      T::fields(message));
  }

  bool at_end() const { return rest_.empty(); }

 private:
  bool copy(void* target, std::size_t size) {
    if (size > rest_.size()) return false;
    rest_.copy(static_cast<char*>(target), size);
    rest_.remove_prefix(size);
    return true;
  }

  std::string_view rest_;
};

template <class T>
std::string encode(const T& value) {
  Writer writer;
  writer.put(value);
  return writer.take();
}

template <class T>
Result<T> decode(std::string_view bytes) {
  Reader reader(bytes);
  T value{};
  if (!reader.get(value) || !reader.at_end()) {
    return fail(Code::kRemote, "a control message of {} bytes is malformed", bytes.size());
  }
  return value;
}

template <class T>
Result<std::vector<T>> decode_each(const std::vector<std::string>& messages) {
  std::vector<T> values;
  for (const std::string& bytes : messages) {
    GW_ASSIGN(values.emplace_back(), decode<T>(bytes));
  }
  return values;
}

}  // namespace gangway::wire
