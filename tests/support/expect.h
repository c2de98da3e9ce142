#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/error.h"

namespace gangway::test {

// Ends the test, or the rank, with the error.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(gangway::describe(result.error()));
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

inline ::testing::AssertionResult mentions(std::string_view whole, std::string_view part) {
  if (whole.find(part) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no \"" << part << "\" in:\n" << whole;
}

// An error's cause id; "none" if it has no cause and "success" if there is no error.
template <class T>
std::string_view cause_of(const Result<T>& result) {
  if (result) return "success";
  return result.error().cause == nullptr ? "none" : result.error().cause->id;
}

}  // namespace gangway::test
