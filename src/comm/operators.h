#pragma once

#include <atomic>
#include <climits>
#include <map>
#include <mutex>

#include "base/error.h"
#include "execute/arithmetic.h"

namespace gangway {

// A communicator's pre-multiplied sums, by the numbers that the program knows them by.
class Operators {
 public:
  int add(DataType type, Factor factor) {
    // Counted for the whole process, so that another communicator's is an error.
    static std::atomic<unsigned> made = 0;
    const int number = kOperators + static_cast<int>(made++ % (INT_MAX - kOperators));
    const std::lock_guard lock(mutex_);
    entries_[number] = {type, factor};
    return number;
  }

  Result<Factor> find(int number, DataType type) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(number);
    if (entry == entries_.end()) return unknown(number);
    if (entry->second.first == type) return entry->second.second;
    return fail(Code::kInvalidArgument, "op {} was made for datatype {}, not {}", number,
                static_cast<int>(entry->second.first), static_cast<int>(type));
  }

  Status remove(int number) {
    const std::lock_guard lock(mutex_);
    return entries_.erase(number) == 1 ? Status() : unknown(number);
  }

 private:
  static Failure unknown(int number) {
    return fail(Code::kInvalidArgument,
                "op {} was not made for this communicator by ncclRedOpCreatePreMulSum", number);
  }

  std::mutex mutex_;
  std::map<int, std::pair<DataType, Factor>> entries_;
};

}  // namespace gangway
