#include <climits>

#include "comm/group.h"
#include "nccl/boundary.h"
#include "nccl/handles.h"
#include "rendezvous/hosting.h"

// Making, asking and ending communicators.

namespace gangway::nccl {
namespace {

Status check_rank_count(int ranks) {
  if (ranks >= 1 && ranks <= kMaxRanks) return {};
  return fail(Code::kInvalidArgument, "the rank count {} is not from 1 to {}", ranks, kMaxRanks);
}

// The rest of a configuration holds hints for NCCL's own kernels and plugins. A non-blocking init
// is allowed to be complete when it returns, and here it always is.
Status check_config(const ConfigHeader* config) {
  if (config == nullptr) return {};
  if (config->magic != kConfigMagic || config->size < sizeof(ConfigHeader)) {
    return fail(Code::kInvalidArgument, "config was not set to NCCL_CONFIG_INITIALIZER");
  }
  if (config->blocking != INT_MIN && config->blocking != 0 && config->blocking != 1) {
    return fail(Code::kInvalidArgument, "config.blocking is {}, not 0 or 1", config->blocking);
  }
  return {};
}

Status start_init(Comm* out, InitRequest request) {
  // Set now: by the end of a group, the program may have copied `out` and let it go.
  auto* const handle = *out = reserve_handle();
  Status status = Group::of_this_thread().add_init([handle, request = std::move(request)] {
    return assemble(request).map([&](std::unique_ptr<Assembly> assembly) {
      fill_handle(handle, std::make_shared<Communicator>(std::move(assembly)));
    });
  });
  if (!status) release_handle(std::exchange(*out, nullptr));
  return status;
}

Status init_rank(Comm* out, int ranks, const Id& packed, int rank, const ConfigHeader* config) {
  GW_TRY(require(out, "comm"));
  *out = nullptr;
  GW_TRY(check_rank_count(ranks));
  if (rank < 0 || rank >= ranks) {
    return fail(Code::kInvalidArgument, "rank {} is not from 0 to {}", rank, ranks - 1);
  }
  GW_TRY(check_config(config));
  GW_ASSIGN(UniqueId id, UniqueId::unpack(packed));
  return start_init(out, {std::move(id), rank, ranks, choose_gpu()});
}

Status init_all(Comm* out, int ranks, const int* devices) {
  GW_TRY(require(out, "comms"));
  GW_TRY(check_rank_count(ranks));
  std::vector<std::optional<cuda::Context>> gpus;
  for (int rank = 0; rank < ranks; ++rank) {
    GW_ASSIGN(gpus.emplace_back(), choose_gpu(devices == nullptr ? rank : devices[rank]));
  }
  GW_ASSIGN(const UniqueId id, make_fresh_id());
  Group& group = Group::of_this_thread();
  group.start();
  // Inside a group these only queue.
  for (int rank = 0; rank < ranks; ++rank) start_init(out + rank, {id, rank, ranks, gpus[rank]});
  Status status = group.end();
  for (int rank = 0; !status && rank < ranks; ++rank) {
    release_handle(std::exchange(out[rank], nullptr));
  }
  return status;
}

template <class T, class Read>
ResultCode query(const char* call, Comm comm, T* out, Read read) {
  return guard(call, [&]() -> Status {
    GW_ASSIGN(const auto communicator, communicator_of(comm));
    GW_TRY(require(out, "the pointer for the answer"));
    *out = read(*communicator);
    return {};
  });
}

}  // namespace

extern "C" {

ResultCode ncclGetUniqueId(Id* out) {
  return guard(__func__, [&]() -> Status {
    GW_TRY(require(out, "uniqueId"));
    GW_ASSIGN(const UniqueId id, make_unique_id());
    *out = id.pack();
    return {};
  });
}

ResultCode ncclCommInitRank(Comm* out, int ranks, Id id, int rank) {
  return guard(__func__, [&] { return init_rank(out, ranks, id, rank, nullptr); });
}

ResultCode ncclCommInitRankConfig(Comm* out, int ranks, Id id, int rank,
                                  const ConfigHeader* config) {
  return guard(__func__, [&] { return init_rank(out, ranks, id, rank, config); });
}

ResultCode ncclCommInitAll(Comm* out, int ranks, const int* devices) {
  return guard(__func__, [&] { return init_all(out, ranks, devices); });
}

ResultCode ncclCommFinalize(Comm comm) {
  if (comm == nullptr) return kSuccess;
  return guard(__func__, [&]() -> Status {
    GW_ASSIGN(auto communicator, communicator_of(comm));
    return Group::of_this_thread().add_teardown([communicator] { return communicator->finish(); });
  });
}

ResultCode ncclCommDestroy(Comm comm) {
  if (comm == nullptr) return kSuccess;
  return guard(__func__, [&] {
    // The handle lasts through the wait, so that another thread can still abort it.
    return Group::of_this_thread().add_teardown([comm]() -> Status {
      const auto communicator = communicator_of(comm).value_or(nullptr);
      // A failure was reported when it happened, and must not keep the program from cleaning up.
      if (communicator && !communicator->finish()) communicator->abort();
      const auto released = release_handle(comm);
      if (!released && !communicator) return fail(released.error());
      return {};
    });
  });
}

ResultCode ncclCommAbort(Comm comm) {
  if (comm == nullptr) return kSuccess;
  return guard(__func__, [&]() -> Status {
    GW_ASSIGN(auto communicator, release_handle(comm));
    if (communicator) communicator->abort();
    // Holds it to the end of a group: freeing GPU memory can wait for another stuck communicator.
    return Group::of_this_thread().add_teardown([communicator] { return Status(); });
  });
}

ResultCode ncclCommGetAsyncError(Comm comm, ResultCode* out) {
  return query(__func__, comm, out, [](Communicator& communicator) {
    const Status health = communicator.health();
    return health ? kSuccess : report("ncclCommGetAsyncError", health.error());
  });
}

ResultCode ncclCommCount(Comm comm, int* out) {
  return query(__func__, comm, out, std::mem_fn(&Communicator::ranks));
}

ResultCode ncclCommUserRank(Comm comm, int* out) {
  return query(__func__, comm, out, std::mem_fn(&Communicator::rank));
}

ResultCode ncclCommCuDevice(Comm comm, int* out) {
  return query(__func__, comm, out, [](const Communicator& communicator) {
    const std::optional<Gpu>& gpu = communicator.assembly().gpu;
    return gpu ? gpu->context().device.ordinal : -1;
  });
}
}

GW_NCCL_COMMUNICATOR_CALLS(GW_DEFINE_TWIN)

}  // namespace gangway::nccl
