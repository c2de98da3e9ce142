#include "cli/bench/bench.h"

#include <fcntl.h>

#include <algorithm>

#include "base/settings.h"
#include "cli/bench/id_pipe.h"
#include "cli/bench/progress.h"
#include "cli/bench/report.h"
#include "cli/bench/watchdog.h"
#include "cli/broker/daemon.h"
#include "cli/exit_status.h"
#include "route/relay/client.h"
#include "route/route.h"

namespace gangway::cli {
namespace {

class Bench {
 public:
  explicit Bench(const BenchOptions& options) : options_(options) {}

  Result<int> run() {
    GW_ASSIGN(workload_, Workload::from(options_));
    GW_TRY(apply_settings());
    if (!options_.library.empty()) {
      GW_ASSIGN(library_, Library::open(options_.library));
    }
    if (options_.ranks) return start_ranks(*options_.ranks);
    if (options_.isolation != Isolation::kNone) {
      return fail(Code::kInvalidArgument, "--isolate needs --ranks N");
    }
    GW_ASSIGN(const Place place, place_from_environment());
    GW_TRY(check_exact(place.ranks));
    if (!place.root_address.empty()) ::setenv(setting::kCommId.name, place.root_address.c_str(), 1);
    return run_rank(place, [&]() -> Result<nccl::Id> {
      nccl::Id id{};
      GW_TRY(library_.check(library_.ncclGetUniqueId(&id)));
      return id;
    });
  }

 private:
  Status apply_settings() const {
    if (!options_.device.empty()) ::setenv(setting::kDevice.name, options_.device.c_str(), 1);
    // It is gangway that is to be measured, and the report says all that its status line would.
    ::setenv(setting::kMode.name, "on", /*replace=*/0);
    if (options_.library.empty()) ::setenv(setting::kDebug.name, "NONE", /*replace=*/0);
    ::setenv(setting::kBlocking.name, "1", /*replace=*/1);
    if (options_.route.empty()) return {};
    std::vector<std::string> known;
    for (const Route& route : all_routes()) known.emplace_back(route.name);
    if (std::ranges::count(known, options_.route) == 0) {
      return fail(Code::kInvalidArgument, "--route {}: this version has the routes {}",
                  options_.route, join(known, ", "));
    }
    ::setenv(setting::kRequire.name, options_.route.c_str(), 1);
    return {};
  }

  Status check_exact(int ranks) const {
    if (std::cmp_less_equal(ranks, workload_.type.largest_exact)) return {};
    return fail(Code::kInvalidArgument, "sums of {} can be checked for at most {} ranks",
                workload_.type.name, workload_.type.largest_exact);
  }

  // The machine's broker if there is one, or one of our own if a relay was asked for.
  Result<std::string> provide_broker() {
    if (options_.isolation == Isolation::kSealed) return "";
    if (const auto found = BrokerClient::connect(after(kHandshakeTime))) {
      return options_.isolation == Isolation::kNone ? "" : found->directory();
    }
    if (options_.route != "relay") return "";
    GW_ASSIGN(broker_, PrivateBroker::start({.skip_check = true, .quiet = true}));
    return broker_->directory();
  }

  Result<int> start_ranks(int ranks) {
    GW_TRY(check_exact(ranks));
    ::unsetenv(setting::kCommId.name);
    // It would name interfaces that isolated ranks do not have.
    if (options_.isolation != Isolation::kNone) ::unsetenv(setting::kInterfaces.name);
    Launch launch{ranks, options_.isolation};
    GW_ASSIGN(launch.broker_directory, provide_broker());
    GW_ASSIGN(const Pipe ids, Pipe::open());
    // Holds one byte. All ranks fail for the same reason, and only the one that takes it says so.
    GW_ASSIGN(Pipe floor, Pipe::open());
    GW_TRY(check_errno(::write(floor.write_end.get(), "x", 1), "write"));
    floor.write_end = {};

    GW_ASSIGN(const int status, launch_ranks(launch, [&](int rank) {
                const auto ran = run_rank({rank, ranks, rank},
                                          [&] { return share_id(library_, ids, rank, ranks); });
                if (ran) return *ran;
                char byte = 0;
                if (::read(floor.read_end.get(), &byte, 1) == 1) {
                  complain(text("rank {}: {}", rank, describe(ran.error())));
                }
                return exit_status_of(ran.error());
              }));
    return status > kBadUsage ? kFault : status;
  }

  Result<int> run_rank(const Place& place, const std::function<Result<nccl::Id>()>& get_id) const {
    const bool speaks = place.rank == 0;
    Progress progress(speaks || !options_.ranks);
    const auto show = [&](bool wanted, const std::string& output) {
      if (!wanted) return;
      if (speaks) std::fputs(output.c_str(), stdout);
      std::fflush(stdout);
      progress.output_shown();
    };

    progress.now_doing(text("rank {} of {} is joining the others", place.rank, place.ranks));
    GW_ASSIGN(const nccl::Id id, get_id());
    GW_ASSIGN(const Device device, Device::open(place.local_rank));
    if (!device.is_gpu() && !library_.is_gangway()) {
      return fail(Code::kInvalidArgument, "{} needs a GPU", options_.library);
    }
    GW_ASSIGN(const Buffer first, device.allocate(workload_.sizes.back()));
    GW_ASSIGN(const Buffer second, device.allocate(workload_.sizes.back()));
    Rank rank(library_, device, place);
    GW_TRY(rank.join(id));
    Watchdog watchdog;
    if (device.is_gpu() && library_.is_gangway()) GW_TRY(watchdog.start(library_, rank.comm()));

    Report report{workload_,     place.ranks,     device.is_gpu(),
                  device.name(), rank.executor(), rank.rings()};
    const Status measured = [&]() -> Status {
      GW_ASSIGN(report.links, rank.links());
      show(!options_.json, report.heading());
      for (const std::uint64_t size : workload_.sizes) {
        progress.now_doing(text("measuring {} bytes, size {} of {}", size, report.rows.size() + 1,
                                workload_.sizes.size()));
        GW_ASSIGN(const Row row, measure(rank, workload_, size, first.get(), second.get()));
        report.rows.push_back(row);
        show(!options_.json, report.line(row));
      }
      return {};
    }();
    GW_TRY(watchdog.stop());
    GW_TRY(measured);
    show(true, options_.json ? report.json() : report.footing());
    GW_TRY(rank.leave());
    if (std::ferror(stdout) != 0) return fail(Code::kSystem, "the report could not be written");
    return report.wrong() == 0 ? kFine : kFault;
  }

  const BenchOptions& options_;
  Workload workload_{};
  Library library_;
  std::unique_ptr<PrivateBroker> broker_;
};

}  // namespace

int bench(const BenchOptions& options) { return conclude(Bench(options).run()); }

}  // namespace gangway::cli
