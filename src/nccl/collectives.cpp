#include <cstring>

#include "nccl/call_args.h"

namespace gangway::nccl {

using Kind = Collective::Kind;

extern "C" {

ResultCode ncclAllReduce(const void* input, void* output, std::size_t count, int type, int op,
                         Comm comm, Stream stream) {
  const CallArgs own{Kind::kAllReduce, input, output, count, type, stream, op};
  return dispatch(__func__, own, input, output, count, type, op, comm, stream);
}

ResultCode ncclAllGather(const void* input, void* output, std::size_t count, int type, Comm comm,
                         Stream stream) {
  const CallArgs own{Kind::kAllGather, input, output, count, type, stream};
  return dispatch(__func__, own, input, output, count, type, comm, stream);
}

ResultCode ncclReduceScatter(const void* input, void* output, std::size_t count, int type, int op,
                             Comm comm, Stream stream) {
  const CallArgs own{Kind::kReduceScatter, input, output, count, type, stream, op};
  return dispatch(__func__, own, input, output, count, type, op, comm, stream);
}

ResultCode ncclBroadcast(const void* input, void* output, std::size_t count, int type, int root,
                         Comm comm, Stream stream) {
  const CallArgs own{Kind::kBroadcast, input, output, count, type, stream, 0, root};
  return dispatch(__func__, own, input, output, count, type, root, comm, stream);
}

ResultCode ncclBcast(void* buffer, std::size_t count, int type, int root, Comm comm,
                     Stream stream) {
  const CallArgs own{Kind::kBroadcast, buffer, buffer, count, type, stream, 0, root};
  return dispatch(__func__, own, buffer, count, type, root, comm, stream);
}

ResultCode ncclReduce(const void* input, void* output, std::size_t count, int type, int op,
                      int root, Comm comm, Stream stream) {
  const CallArgs own{Kind::kReduce, input, output, count, type, stream, op, root};
  return dispatch(__func__, own, input, output, count, type, op, root, comm, stream);
}

ResultCode ncclAlltoAll(const void* input, void* output, std::size_t count, int type, Comm comm,
                        Stream stream) {
  const CallArgs own{Kind::kAllToAll, input, output, count, type, stream};
  return dispatch(__func__, own, input, output, count, type, comm, stream);
}

ResultCode ncclGather(const void* input, void* output, std::size_t count, int type, int root,
                      Comm comm, Stream stream) {
  const CallArgs own{Kind::kGather, input, output, count, type, stream, 0, root};
  return dispatch(__func__, own, input, output, count, type, root, comm, stream);
}

ResultCode ncclScatter(const void* input, void* output, std::size_t count, int type, int root,
                       Comm comm, Stream stream) {
  const CallArgs own{Kind::kScatter, input, output, count, type, stream, 0, root};
  return dispatch(__func__, own, input, output, count, type, root, comm, stream);
}

ResultCode ncclSend(const void* input, std::size_t count, int type, int peer, Comm comm,
                    Stream stream) {
  const CallArgs own{Kind::kSend, input, nullptr, count, type, stream, 0, 0, peer};
  return dispatch(__func__, own, input, count, type, peer, comm, stream);
}

ResultCode ncclRecv(void* output, std::size_t count, int type, int peer, Comm comm, Stream stream) {
  const CallArgs own{Kind::kReceive, nullptr, output, count, type, stream, 0, 0, peer};
  return dispatch(__func__, own, output, count, type, peer, comm, stream);
}

ResultCode ncclRedOpCreatePreMulSum(int* op, void* scalar, int type, int residence, Comm comm) {
  const auto own = [&](Own communicator) -> Status {
    GW_TRY(require(op, "op"));
    GW_TRY(require(scalar, "scalar"));
    GW_ASSIGN(const DataType element, data_type(type));
    Factor factor{reinterpret_cast<std::uintptr_t>(scalar), Factor::kInMemory};
    if (residence == kScalarOnHost) {
      factor = {0, Factor::kHere};
      std::memcpy(&factor.bits, scalar, size_of(element));
    } else if (residence != kScalarOnDevice) {
      return fail(Code::kInvalidArgument, "residence {} is neither 0 nor 1", residence);
    }
    *op = communicator->operators().add(element, factor);
    return {};
  };
  return dispatch(__func__, own, op, scalar, type, residence, comm);
}

ResultCode ncclRedOpDestroy(int op, Comm comm) {
  return dispatch(
      __func__, [&](Own communicator) { return communicator->operators().remove(op); }, op, comm);
}
}

GW_NCCL_COLLECTIVE_CALLS(GW_DEFINE_TWIN)

}  // namespace gangway::nccl
