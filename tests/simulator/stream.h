#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "simulator/entry_points.h"
#include "simulator/machine.h"

namespace gangway::simulator {

// Lets other threads and processes run meanwhile.
void wait_until(const std::function<bool()>& holds);

class Queue;

// One GPU's primary context.
struct PrimaryContext {
  int gpu = 0;
  int references = 0;
  std::atomic<unsigned long long> id = 0;
  Descriptor lock;  // A lock on SIMULATED_STATE/contexts-GPU, for other processes to see.
  std::atomic<ResultCode> sticky_error = kSuccess;
  std::mutex mutex;
  std::once_flag default_made;
  std::shared_ptr<Queue> default_stream;
  std::vector<std::weak_ptr<Queue>> streams;

  std::shared_ptr<Queue> create_stream();
  // Waits for all streams, as freeing memory does, except those that will never end.
  void synchronise();
};

PrimaryContext& context_at(int ordinal);
// Null if there is none, or it has been released.
PrimaryContext* current_context();

// A stream: a thread that runs operations in order.
class Queue {
 public:
  using Operation = std::function<ResultCode()>;

  explicit Queue(PrimaryContext& context) : context_(context) {}

  PrimaryContext& context() const { return context_; }
  unsigned long long id() const { return id_; }

  void push(Operation operation);
  bool is_idle() const { return pending_ == 0; }
  bool is_hung() const { return hung_; }
  // The thread ends once it has run all that was pushed.
  void close();
  void run();

  // For an operation: never returns.
  [[noreturn]] static void hang();

 private:
  static inline std::atomic<unsigned long long> last_id = 0;

  PrimaryContext& context_;
  const unsigned long long id_ = ++last_id;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Operation> operations_;
  std::atomic<int> pending_ = 0;
  std::atomic<bool> hung_ = false;
  bool closed_ = false;
};

}  // namespace gangway::simulator
