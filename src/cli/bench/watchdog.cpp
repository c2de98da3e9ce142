#include "cli/bench/watchdog.h"

#include "base/thread.h"

namespace gangway::cli {

Status Watchdog::start(const Library& library, nccl::Comm comm) {
  const auto watch = [this, &library, comm, stopped = stopped_.get_future().share()] {
    while (status_ &&
           stopped.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
      nccl::ResultCode health = nccl::kSuccess;
      library.ncclCommGetAsyncError(comm, &health);
      status_ = library.check(health);
    }
    if (!status_) library.ncclCommAbort(comm);
  };
  GW_ASSIGN(thread_, start_thread("gangway-watch", watch));
  return {};
}

Status Watchdog::stop() {
  if (thread_.joinable()) {
    stopped_.set_value();
    thread_.join();
  }
  return status_;
}

}  // namespace gangway::cli
