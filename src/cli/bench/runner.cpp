#include "cli/bench/runner.h"

#include <algorithm>
#include <thread>

#include "base/settings.h"
#include "cli/bench/id_pipe.h"
#include "cli/broker/daemon.h"
#include "cli/exit_status.h"
#include "route/relay/client.h"
#include "route/route.h"

namespace gangway::cli {
namespace {

constexpr auto kTimeForTheCause = std::chrono::milliseconds(500);

// The machine's broker if there is one, or one of our own if a relay was asked for.
Result<std::string> provide_broker(const JobOptions& options, std::unique_ptr<PrivateBroker>& own) {
  if (options.isolation == Isolation::kSealed) return "";
  if (const auto found = BrokerClient::connect(after(kHandshakeTime))) {
    return options.isolation == Isolation::kNone ? "" : found->directory();
  }
  if (options.route != "relay") return "";
  GW_ASSIGN(own, PrivateBroker::start({.skip_check = true, .quiet = true}));
  return own->directory();
}

// Whether it says no more than that another rank has gone, which will have the reason.
bool is_echo(const std::string& message) {
  return std::ranges::any_of(
      std::array{cause::kRootUnreachable.id, cause::kPeerLost.id},
      [&](std::string_view id) { return message.find(text("[{}]", id)) != std::string::npos; });
}

Result<int> start_ranks(const JobOptions& options, const Library& library, const RankBody& body) {
  const int ranks = *options.ranks;
  ::unsetenv(setting::kCommId.name);
  // It would name interfaces that isolated ranks do not have.
  if (options.isolation != Isolation::kNone) ::unsetenv(setting::kInterfaces.name);
  Launch launch{ranks, options.isolation};
  std::unique_ptr<PrivateBroker> broker;
  GW_ASSIGN(launch.broker_directory, provide_broker(options, broker));
  GW_ASSIGN(const Pipe ids, Pipe::open());
  // Holds one byte. Only the rank that takes it says why the job failed.
  GW_ASSIGN(Pipe floor, Pipe::open());
  GW_TRY(check_errno(::write(floor.write_end.get(), "x", 1), "write"));
  floor.write_end = {};

  GW_ASSIGN(const int status, launch_ranks(launch, [&](int rank) {
              const auto ran =
                  body({rank, ranks, rank}, [&] { return share_id(library, ids, rank, ranks); });
              if (ran) return *ran;
              const std::string message = describe(ran.error());
              if (is_echo(message)) std::this_thread::sleep_for(kTimeForTheCause);
              char byte = 0;
              if (::read(floor.read_end.get(), &byte, 1) == 1) {
                complain(text("rank {}: {}", rank, message));
              }
              return exit_status_of(ran.error());
            }));
  return status > kBadUsage ? kFault : status;
}

}  // namespace

Status JobOptions::check() const {
  if (isolation != Isolation::kNone && !ranks)
    return fail(Code::kInvalidArgument, "--isolate needs --ranks N");
  std::vector<std::string> known;
  for (const Route& one : all_routes()) known.emplace_back(one.name);
  if (route.empty() || std::ranges::count(known, route) > 0) return {};
  return fail(Code::kInvalidArgument, "--route {}: this version has the routes {}", route,
              join(known, ", "));
}

void JobOptions::apply() const {
  if (!device.empty()) ::setenv(setting::kDevice.name, device.c_str(), 1);
  if (!route.empty()) ::setenv(setting::kRequire.name, route.c_str(), 1);
  // It is gangway that is to be measured.
  ::setenv(setting::kMode.name, "on", /*replace=*/0);
  ::setenv(setting::kBlocking.name, "1", /*replace=*/1);
}

Result<int> run_job(const JobOptions& options, const Library& library, const RankBody& body) {
  if (options.ranks) return start_ranks(options, library, body);
  GW_ASSIGN(const Place place, place_from_environment());
  if (!place.root_address.empty()) ::setenv(setting::kCommId.name, place.root_address.c_str(), 1);
  return body(place, [&]() -> Result<nccl::Id> {
    nccl::Id id{};
    GW_TRY(library.check(library.ncclGetUniqueId(&id)));
    return id;
  });
}

}  // namespace gangway::cli
