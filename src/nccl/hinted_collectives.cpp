#include "nccl/call_args.h"

// The collectives that take a configuration of their own, from NCCL 2.31 on.

namespace gangway::nccl {
namespace {

Status check_hints(const Hints* hints) {
  if (hints == nullptr) return {};
  if (hints->size < offsetof(Hints, tuning) || hints->magic != ConfigLayout().magic) {
    return fail(Code::kInvalidArgument, "config was not set to NCCL_COLLCONFIG_INITIALIZER");
  }
  if (hints->size < sizeof(Hints) || hints->launch_completion_event == nullptr) return {};
  return fail(cause::kUnsupportedCall, "a collective with config.launchCompletionEvent");
}

auto hinted(const Hints* hints, CallArgs submission) {
  return [=](Own communicator) {
    return check_hints(hints).and_then([&] { return submission(communicator); });
  };
}

}  // namespace

using Kind = Collective::Kind;

extern "C" {

ResultCode ncclAllReduceConfig(const void* input, void* output, std::size_t count, int type, int op,
                               Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kAllReduce, input, output, count, type, stream, op};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, op, comm, stream,
                  hints);
}

ResultCode ncclAllGatherConfig(const void* input, void* output, std::size_t count, int type,
                               Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kAllGather, input, output, count, type, stream};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, comm, stream, hints);
}

ResultCode ncclReduceScatterConfig(const void* input, void* output, std::size_t count, int type,
                                   int op, Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kReduceScatter, input, output, count, type, stream, op};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, op, comm, stream,
                  hints);
}

ResultCode ncclBroadcastConfig(const void* input, void* output, std::size_t count, int type,
                               int root, Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kBroadcast, input, output, count, type, stream, 0, root};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, root, comm, stream,
                  hints);
}

ResultCode ncclReduceConfig(const void* input, void* output, std::size_t count, int type, int op,
                            int root, Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kReduce, input, output, count, type, stream, op, root};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, op, root, comm, stream,
                  hints);
}

ResultCode ncclAlltoAllConfig(const void* input, void* output, std::size_t count, int type,
                              Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kAllToAll, input, output, count, type, stream};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, comm, stream, hints);
}

ResultCode ncclGatherConfig(const void* input, void* output, std::size_t count, int type, int root,
                            Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kGather, input, output, count, type, stream, 0, root};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, root, comm, stream,
                  hints);
}

ResultCode ncclScatterConfig(const void* input, void* output, std::size_t count, int type, int root,
                             Comm comm, Stream stream, const Hints* hints) {
  const CallArgs own{Kind::kScatter, input, output, count, type, stream, 0, root};
  return dispatch(__func__, hinted(hints, own), input, output, count, type, root, comm, stream,
                  hints);
}
}

GW_NCCL_HINTED_CALLS(GW_DEFINE_TWIN)

}  // namespace gangway::nccl
