#pragma once

#include <array>
#include <string_view>

#include "base/error.h"
#include "base/resource_limits.h"

// Every reason that gangway can give by name. The ids are public and never change meaning.

namespace gangway::cause {

// Why a route was refused.

inline constexpr Cause kNoGpu{
    "no-gpu", Code::kSystem, "this rank has no GPU to use",
    "give the container a GPU (docker run --gpus) and leave GANGWAY_DEVICE unset; a job that is "
    "meant for the CPU needs no change"};
inline constexpr Cause kRouteExcluded{
    "route-excluded", Code::kSystem, "a setting rules the route out",
    "add the route to GANGWAY_REQUIRE on every rank, or unset it"};
inline constexpr Cause kP2pDisabled{
    "p2p-disabled", Code::kSystem, "NCCL_P2P_DISABLE rules out the routes between GPUs",
    "unset it on every rank: gangway tests a route before it uses it"};
inline constexpr Cause kShmDisabled{"shm-disabled", Code::kSystem,
                                    "NCCL_SHM_DISABLE rules out the route through host memory",
                                    "unset it on every rank: gangway takes no room in /dev/shm"};
inline constexpr Cause kDifferentMachines{
    "different-machines", Code::kSystem, "the ranks are on different machines",
    "place them on one machine, if they are to use a faster route than the network"};
inline constexpr Cause kUcxMissing{
    "ucx-missing", Code::kSystem, "the net route needs UCX, which cannot be loaded",
    "install UCX 1.13 or later in the image (apt-get install libucx0), and keep libgangway-ucx.so "
    "beside libnccl.so.2; it is built where libucx-dev is installed"};
inline constexpr Cause kUcxForked{
    "ucx-forked", Code::kSystem, "UCX does not work in a process that was forked while it ran",
    "start the child with exec (Python's \"spawn\" method), or fork before the first communicator "
    "that crosses a network"};
inline constexpr Cause kNoNetworkPath{
    "no-network-path", Code::kSystem, "neither rank reaches the other over the network",
    "allow TCP between them, on the ports that you name in GANGWAY_PORTS, and keep any service "
    "mesh's sidecar off those; check NCCL_SOCKET_IFNAME"};
inline constexpr Cause kNoRdma{"no-rdma", Code::kSystem, "a rank has no RDMA card to use",
                               "give the container /dev/infiniband; TCP needs no change"};
inline constexpr Cause kUcxFailed{
    "ucx-failed", Code::kSystem, "UCX could not join the ranks",
    "run with UCX_LOG_LEVEL=debug; check that /sys/class/net shows the container's interfaces, and "
    "that the ports of GANGWAY_PORTS are open in both directions"};
inline constexpr Cause kNoSharedSocket{
    "no-shared-socket", Code::kSystem, "the ranks share no Unix socket, so no descriptor can cross",
    "mount one writable directory in both containers at /run/gangway, or name it in GANGWAY_DIR"};
inline constexpr Cause kPidNumbersEqual{
    "pid-numbers-equal", Code::kSystem,
    "both ranks have the same PID number, and CUDA refuses IPC handles between such processes",
    "start each rank with `gangway run -- PROGRAM`, or mount one directory in both containers at "
    "/run/gangway"};
inline constexpr Cause kPeerGpuHidden{
    "peer-gpu-hidden", Code::kSystem, "the peer's GPU is withheld from this process",
    "run `gangway broker` on the machine and mount its directory at /run/gangway; or give both "
    "ranks one IMEX channel; or give every rank all of the job's GPUs and choose one with "
    "CUDA_VISIBLE_DEVICES (docker run --gpus all; srun --gres-flags=allow-task-sharing)"};
inline constexpr Cause kImexChannelMissing{
    "imex-channel-missing", Code::kSystem, "the ranks do not hold the same IMEX channel",
    "give both the same /dev/nvidia-caps-imex-channels/channelN (NVIDIA_IMEX_CHANNELS=N), and no "
    "other job"};
inline constexpr Cause kMigUnsupported{
    "mig-unsupported", Code::kSystem, "CUDA shares no GPU memory with another MIG instance",
    "use whole GPUs; between instances, host memory is the fastest route there is"};
inline constexpr Cause kPeerAccessRefused{
    "peer-access-refused", Code::kSystem, "the driver does not let one GPU reach the other",
    "choose GPUs that `nvidia-smi topo -p2p w` marks OK; in a VM, ask the hypervisor's owner"};
inline constexpr Cause kGpuSharingFailed{
    "gpu-sharing-failed", Code::kSystem, "the driver would not share GPU memory this way",
    "run both ranks on the same driver, and both or neither under MPS"};
inline constexpr Cause kHostSharingFailed{
    "host-sharing-failed", Code::kSystem, "host memory could not be shared or pinned",
    "allow memfd_create in the container's seccomp profile, and raise `ulimit -l`"};
inline constexpr Cause kBrokerAbsent{
    "broker-absent", Code::kSystem, "no broker answers",
    "run `gangway broker` on the machine, and mount its directory in each container at "
    "/run/gangway or name it in GANGWAY_DIR"};
inline constexpr Cause kBrokerRefused{
    "broker-refused", Code::kSystem, "the broker turned the request down",
    "give both ranks the same broker, and read its log and `gangway broker status`"};
inline constexpr Cause kBrokerGpuHidden{
    "broker-gpu-hidden", Code::kSystem, "the broker cannot open this rank's GPU",
    "start the broker with all GPUs (docker run --gpus all) and without CUDA_VISIBLE_DEVICES"};
inline constexpr Cause kBrokerVersionMismatch{
    "broker-version-mismatch", Code::kSystem, "the broker speaks another version of its protocol",
    "use the same release of gangway for the broker and the ranks"};
inline constexpr Cause kGpuExclusive{
    "gpu-exclusive", Code::kSystem, "the GPU's compute mode admits one process, and not the broker",
    "have the machine's owner run `nvidia-smi -c DEFAULT`, or run the broker and the ranks under "
    "one MPS daemon"};
inline constexpr Cause kRelayBlocked{
    "relay-blocked", Code::kSystem, "the broker's test copy between the two GPUs failed",
    "read `gangway broker status`, check PCIe ACS and the IOMMU, and restart the broker"};
inline constexpr Cause kRelaySlower{
    "relay-slower", Code::kSystem, "the broker's copies measured slower than host memory",
    "give the broker a free core, and choose GPUs that `nvidia-smi topo -m` shows closer together"};
inline constexpr Cause kProbeCorrupted{
    "probe-corrupted", Code::kSystem, "a test pattern arrived damaged",
    "check PCIe ACS and the IOMMU, which can misdirect writes between GPUs"};
inline constexpr Cause kProbeTimedOut{
    "probe-timed-out", Code::kSystem, "a test pattern did not arrive in time",
    "check PCIe ACS and the IOMMU, which can swallow writes between GPUs"};

// Why a communicator could not be made, or failed.

inline constexpr Cause kProbePoisonedContext{
    "probe-poisoned-context", Code::kCuda,
    "testing a route raised a CUDA error that this process cannot recover from",
    "restart the job with that route left out of GANGWAY_REQUIRE"};
inline constexpr Cause kNoRoute{"no-route", Code::kSystem, "no route joins two ranks",
                                "remove any one of the refusals above"};
inline constexpr Cause kMemoryLimit{"memory-limit", Code::kExhausted,
                                    "the container's memory limit leaves no room for a channel",
                                    "raise the limit (docker run --memory)"};
inline constexpr Cause kDriverTooOld{
    "driver-too-old", Code::kCuda, "the NVIDIA driver is older than this build needs",
    "upgrade it to 525 or later, and use a build made with CUDA 12, as "
    "the releases are"};
inline constexpr Cause kBuiltWithoutCuda{
    "built-without-cuda", Code::kInvalidUsage, "this build of gangway has no GPU kernels",
    "rebuild with nvcc on the PATH, or set GANGWAY_DEVICE=cpu for buffers in host memory"};
inline constexpr Cause kDeviceMismatch{
    "device-mismatch", Code::kInvalidUsage, "some ranks use a GPU and others the CPU",
    "give every rank a GPU, or set GANGWAY_DEVICE=cpu on all of them"};
inline constexpr Cause kForeignId{"foreign-id", Code::kInvalidArgument,
                                  "the unique id was not made by gangway",
                                  "run every rank on gangway, the one that calls ncclGetUniqueId "
                                  "too, with the same GANGWAY_MODE, and copy all 128 bytes"};
inline constexpr Cause kVersionMismatch{"version-mismatch", Code::kInvalidUsage,
                                        "the ranks speak different versions of gangway's protocol",
                                        "use the same release of gangway in every container"};
inline constexpr Cause kWrongKey{
    "wrong-key", Code::kInvalidUsage, "the other side holds another job's key",
    "give every rank the same unique id, or the same GANGWAY_SECRET, and each job its own port"};
inline constexpr Cause kJobMismatch{
    "job-mismatch", Code::kInvalidUsage, "another job meets at this NCCL_COMM_ID",
    "give each job its own port; if the two are meant to join, give all their ranks the same "
    "GANGWAY_JOB_ID"};
inline constexpr Cause kRootUnreachable{
    "root-unreachable", Code::kSystem, "the rendezvous could not be reached",
    "check that rank 0 (or whoever made the id) is running, that the id is unused, and that the "
    "ranks share a network or a directory (GANGWAY_DIR) and the same GANGWAY_SECRET"};
inline constexpr Cause kPeerUnreachable{
    "peer-unreachable", Code::kSystem, "two ranks cannot open a connection to each other",
    "mount one writable directory in both containers at /run/gangway, or allow TCP between them, "
    "on the ports that you name in GANGWAY_PORTS, and keep any service mesh's sidecar off those"};
inline constexpr Cause kPortInUse{"port-in-use", Code::kSystem, "another program holds the port",
                                  "choose a free port in NCCL_COMM_ID or MASTER_PORT"};
inline constexpr Cause kRankMissing{
    "rank-missing", Code::kRemote, "not every rank arrived in time",
    "read the missing ranks' logs; if they are only slow, raise GANGWAY_INIT_TIMEOUT"};
inline constexpr Cause kRankDuplicated{"rank-duplicated", Code::kInvalidUsage,
                                       "two processes claim the same rank",
                                       "give each process its own rank, and each job its own id"};
inline constexpr Cause kRankCountMismatch{"rank-count-mismatch", Code::kInvalidUsage,
                                          "the ranks disagree on how many they are",
                                          "pass the same rank count (WORLD_SIZE) everywhere"};
inline constexpr Cause kPeerLost{"peer-lost", Code::kRemote,
                                 "a process that is still needed has gone",
                                 "read that process's log for why it ended"};
inline constexpr Cause kPeerSilent{
    "peer-silent", Code::kRemote, "the machine of a rank that is still needed does not answer",
    "check that machine and the network; if it is only slow, raise GANGWAY_PEER_TIMEOUT"};
inline constexpr Cause kCallTimedOut{
    "call-timed-out", Code::kRemote, "a call has waited for longer than GANGWAY_TIMEOUT",
    "find out what the awaited rank is doing; if it is only slow, raise GANGWAY_TIMEOUT"};
inline constexpr Cause kCallMismatch{
    "call-mismatch", Code::kInvalidUsage, "the ranks made calls that do not match",
    "make the same calls in the same order on every rank, with the same count, type, operator and "
    "root"};
inline constexpr Cause kForked{
    "forked", Code::kInvalidUsage,
    "the communicator belongs to the process that this one was forked from",
    "make a new communicator in the child"};
inline constexpr Cause kModeMismatch{"mode-mismatch", Code::kInvalidUsage,
                                     "some ranks insist on gangway and others on NCCL",
                                     "give every rank the same GANGWAY_MODE"};
inline constexpr Cause kNcclNotFound{
    "nccl-not-found", Code::kSystem, "there is no NCCL to hand over to",
    "name the same release's libnccl.so.2 in GANGWAY_NCCL on every rank, or set GANGWAY_MODE=on"};
inline constexpr Cause kBrokerLost{
    "broker-lost", Code::kRemote, "the broker that relays this communicator's data has stopped",
    "read the broker's log and start it again; it will serve new communicators"};
inline constexpr Cause kUnsupportedCall{"unsupported-call", Code::kInvalidUsage,
                                        "this version of gangway does not provide the call",
                                        "run this program on NCCL itself, with GANGWAY_MODE=off"};

inline constexpr std::array kAll{&kNoGpu,
                                 &kRouteExcluded,
                                 &kP2pDisabled,
                                 &kShmDisabled,
                                 &kDifferentMachines,
                                 &kUcxMissing,
                                 &kUcxForked,
                                 &kNoNetworkPath,
                                 &kNoRdma,
                                 &kUcxFailed,
                                 &kNoSharedSocket,
                                 &kPidNumbersEqual,
                                 &kPeerGpuHidden,
                                 &kImexChannelMissing,
                                 &kMigUnsupported,
                                 &kPeerAccessRefused,
                                 &kGpuSharingFailed,
                                 &kHostSharingFailed,
                                 &kBrokerAbsent,
                                 &kBrokerRefused,
                                 &kBrokerGpuHidden,
                                 &kBrokerVersionMismatch,
                                 &kGpuExclusive,
                                 &kRelayBlocked,
                                 &kRelaySlower,
                                 &kProbeCorrupted,
                                 &kProbeTimedOut,
                                 &kProbePoisonedContext,
                                 &kNoRoute,
                                 &kMemoryLimit,
                                 &kDescriptorLimit,
                                 &kAddressSpaceLimit,
                                 &kDriverTooOld,
                                 &kBuiltWithoutCuda,
                                 &kDeviceMismatch,
                                 &kForeignId,
                                 &kVersionMismatch,
                                 &kWrongKey,
                                 &kJobMismatch,
                                 &kRootUnreachable,
                                 &kPeerUnreachable,
                                 &kPortInUse,
                                 &kRankMissing,
                                 &kRankDuplicated,
                                 &kRankCountMismatch,
                                 &kPeerLost,
                                 &kPeerSilent,
                                 &kCallTimedOut,
                                 &kCallMismatch,
                                 &kForked,
                                 &kModeMismatch,
                                 &kNcclNotFound,
                                 &kBrokerLost,
                                 &kUnsupportedCall};

constexpr const Cause* find(std::string_view id) {
  for (const Cause* cause : kAll) {
    if (cause->id == id) return cause;
  }
  return nullptr;
}

}  // namespace gangway::cause
