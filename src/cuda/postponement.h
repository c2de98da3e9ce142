#pragma once

#include <functional>

// Giving memory back to the driver waits for every stream of the context, and holds up other
// threads' calls meanwhile. A stream that waits for a dead rank ends only when the program aborts,
// which it does only once our call has returned.

namespace gangway::cuda {

// While one that is `wanted` lasts, what this thread gives back is kept for catch_up().
class Postponement {
 public:
  explicit Postponement(bool wanted);
  Postponement(const Postponement&) = delete;
  Postponement& operator=(const Postponement&) = delete;
  ~Postponement();

  static bool is_in_force();

 private:
  bool outer_;
};

// Both need the context current, and keep the order of the releases.
void give_back(const std::function<void()>& release) noexcept;
void catch_up();

}  // namespace gangway::cuda
