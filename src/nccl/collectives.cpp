#include "comm/group.h"
#include "nccl/boundary.h"
#include "nccl/handles.h"

namespace gangway::nccl {
namespace {

using Kind = Collective::Kind;

struct Arguments {
  Kind kind;
  const void* input;
  void* output;
  std::size_t count;
  int type;
  int op = 0;
  int root = 0;
};

ResultCode submit(const char* name, const Arguments& given, Comm comm, Stream stream) {
  return guard(name, [&]() -> Status {
    GW_ASSIGN(const auto communicator, communicator_of(comm));
    if (given.type < 0 || given.type >= kDataTypes) {
      return fail(Code::kInvalidArgument, "datatype {} is not one of NCCL's types, 0 to {}",
                  given.type, kDataTypes - 1);
    }
    if (given.op < 0 || given.op >= kOperators) {
      return fail(Code::kInvalidArgument, "op {} is not one of NCCL's operators, 0 to {}", given.op,
                  kOperators - 1);
    }
    const Call call{{given.kind, static_cast<DataType>(given.type), static_cast<Operator>(given.op),
                     given.root, given.count},
                    static_cast<const std::byte*>(given.input),
                    static_cast<std::byte*>(given.output),
                    stream};
    GW_TRY(communicator->check(call));
    return Group::of_this_thread().add_call(communicator, call);
  });
}

}  // namespace

extern "C" {

ResultCode ncclAllReduce(const void* input, void* output, std::size_t count, int type, int op,
                         Comm comm, Stream stream) {
  return submit(__func__, {Kind::kAllReduce, input, output, count, type, op}, comm, stream);
}

ResultCode ncclAllGather(const void* input, void* output, std::size_t count, int type, Comm comm,
                         Stream stream) {
  return submit(__func__, {Kind::kAllGather, input, output, count, type}, comm, stream);
}

ResultCode ncclReduceScatter(const void* input, void* output, std::size_t count, int type, int op,
                             Comm comm, Stream stream) {
  return submit(__func__, {Kind::kReduceScatter, input, output, count, type, op}, comm, stream);
}

ResultCode ncclBroadcast(const void* input, void* output, std::size_t count, int type, int root,
                         Comm comm, Stream stream) {
  return submit(__func__, {Kind::kBroadcast, input, output, count, type, 0, root}, comm, stream);
}

ResultCode ncclBcast(void* buffer, std::size_t count, int type, int root, Comm comm,
                     Stream stream) {
  return submit(__func__, {Kind::kBroadcast, buffer, buffer, count, type, 0, root}, comm, stream);
}

ResultCode ncclReduce(const void* input, void* output, std::size_t count, int type, int op,
                      int root, Comm comm, Stream stream) {
  return submit(__func__, {Kind::kReduce, input, output, count, type, op, root}, comm, stream);
}

ResultCode ncclGroupStart() {
  Group::of_this_thread().start();
  return kSuccess;
}

ResultCode ncclGroupEnd() {
  return guard(__func__, [] { return Group::of_this_thread().end(); });
}
}

GW_NCCL_COLLECTIVE_CALLS(GW_DEFINE_TWIN)

}  // namespace gangway::nccl
