#include "cli/bench/library.h"

#include <dlfcn.h>

namespace gangway::cli {

Result<Library> Library::open(const std::string& path) {
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return fail(Code::kInvalidArgument, "--library: {}", ::dlerror());
  Library library;
  const char* missing = nullptr;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(handle, name));
    if (function == nullptr) missing = name;
  };
#define GW_FIND(name) find(library.name, #name);
  GW_BENCH_NCCL_CALLS(GW_FIND)
  if (missing != nullptr) return fail(Code::kInvalidArgument, "{} has no {}", path, missing);
  GW_BENCH_NEWER_CALLS(GW_FIND)
  GW_BENCH_GANGWAY_CALLS(GW_FIND)
#undef GW_FIND
  return library;
}

Status Library::check(int result) const {
  if (result == nccl::kSuccess) return {};
  std::string_view reason = ncclGetLastError(nullptr);
  if (reason.empty()) reason = ncclGetErrorString(static_cast<nccl::ResultCode>(result));
  if (constexpr std::string_view kOwn = "gangway: "; reason.starts_with(kOwn)) {
    reason.remove_prefix(kOwn.size());
  }
  return fail(result == nccl::kInvalidArgument ? Code::kInvalidArgument : Code::kSystem, "{}",
              reason);
}

Status Library::submit(const Collective& collective, const void* input, void* output,
                       nccl::Comm comm, nccl::Stream stream, std::optional<int> own_op) const {
  const std::size_t count = collective.count;
  const int type = static_cast<int>(collective.type);
  const int op = own_op.value_or(static_cast<int>(collective.op));
  switch (collective.kind) {
    case Collective::Kind::kAllGather:
      return check(ncclAllGather(input, output, count, type, comm, stream));
    case Collective::Kind::kReduceScatter:
      return check(ncclReduceScatter(input, output, count, type, op, comm, stream));
    case Collective::Kind::kBroadcast:
      return check(ncclBroadcast(input, output, count, type, collective.root, comm, stream));
    case Collective::Kind::kReduce:
      return check(ncclReduce(input, output, count, type, op, collective.root, comm, stream));
    case Collective::Kind::kAllToAll:
      if (ncclAlltoAll == nullptr) {
        return fail(Code::kInvalidArgument, "this NCCL has no ncclAlltoAll");
      }
      return check(ncclAlltoAll(input, output, count, type, comm, stream));
    case Collective::Kind::kGather:
      if (ncclGather == nullptr) return fail(Code::kInvalidArgument, "this NCCL has no ncclGather");
      return check(ncclGather(input, output, count, type, collective.root, comm, stream));
    case Collective::Kind::kScatter:
      if (ncclScatter == nullptr) {
        return fail(Code::kInvalidArgument, "this NCCL has no ncclScatter");
      }
      return check(ncclScatter(input, output, count, type, collective.root, comm, stream));
    case Collective::Kind::kSend:
      return check(ncclSend(input, count, type, collective.peer, comm, stream));
    case Collective::Kind::kReceive:
      return check(ncclRecv(output, count, type, collective.peer, comm, stream));
    default: break;
  }
  return check(ncclAllReduce(input, output, count, type, op, comm, stream));
}

Status Library::shift(Collective shape, int to, int from, const void* input, void* output,
                      nccl::Comm comm, nccl::Stream stream) const {
  const int type = static_cast<int>(shape.type);
  GW_TRY(check(ncclGroupStart()));
  Status status = check(ncclSend(input, shape.count, type, to, comm, stream));
  keep_first_error(status, check(ncclRecv(output, shape.count, type, from, comm, stream)));
  keep_first_error(status, check(ncclGroupEnd()));
  return status;
}

}  // namespace gangway::cli
