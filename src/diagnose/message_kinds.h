#pragma once

#include <cstdint>

namespace gangway::diagnose {

// A message that means something, whatever its wording in one version or another. The patterns are
// in read/message_patterns.cpp. A comment lists the values that come with it.
enum class MessageKind : std::uint8_t {
  // These become facts of their own types.
  kMember,
  kNodes,
  kChannel,
  kInterfaces,
  kEchoedVariable,
  kWrittenVariable,
  kUcxProcess,
  kCommand,
  kMatrixRow,
  kXml,

  // How the run went.
  kNcclVersion,    // Minor, patch, CUDA's major.
  kDriverVersion,  // CUDA's major.
  kRccl,
  kSlurm,
  kHostId,   // Its value.
  kNetwork,  // Its name.
  kRingsConnected,
  kBenchRank,  // Rank, host, bus.
  kBenchRow,   // Bytes, bus bandwidth.
  kBenchHeading,
  kBenchWrong,
  kProgress,
  kFailure,
  kSystemError,
  kTimeout,   // Rank, sequence number.
  kLastWork,  // Rank, the last enqueued.
  kInterrupted,
  kRankDied,
  kPeerClosed,
  kSaidToHang,
  kGangwayCause,  // Its id.

  // The driver and the GPUs.
  kDriverMismatch,
  kNvmlUnknownError,
  kFabricNotReady,
  kNvlsFailed,
  kNvlsSkipped,
  kFabricService,
  kServiceDown,
  kDriverInsufficient,
  kXid,
  kNoPciPath,
  kMig,
  kGpuUsedTwice,
  kImexBroken,
  kConsumerGpu,
  kNvlinkGpu,
  kVirtualMachine,
  kP2pRefused,
  kP2pNotEnabled,
  kAcsOn,
  kIommuFault,  // Bus.
  kIommuOn,
  kStaleGraph,

  // Memory that ranks share.
  kP2pCudaFailure,  // CUDA's words.
  kCudaFailure,     // Likewise.
  kIpcOpenFailed,   // Likewise.
  kPeerGpuUnknown,
  kHostAllocFailed,
  kHostAllocFellBack,
  kThroughShm,
  kShmFull,
  kShmCreateFailed,  // The system's words.
  kShmAttachFailed,
  kSmallShm,
  kBusError,
  kOtherPidNamespace,
  kProcDenied,
  kUnixSocketRefused,
  kUcxOverTcp,

  // Sockets.
  kNoInterface,
  kListedInterface,  // Name, address.
  kConnectFailed,    // Address.
  kConnectionGarbled,
  kFirewallOn,
  kSidecar,
  kInjectionOn,
  kInjectionOff,
  kPod,           // Name, containers, node.
  kNodeCount,     // The number.
  kRanksPerNode,  // Likewise.

  // RDMA.
  kRdmaPorts,  // NCCL's list.
  kRdmaHardware,
  kRdmaNode,
  kNoVerbs,
  kNoProvider,
  kNoRdmaDevice,
  kRdmaOpenFailed,
  kRdmaDenied,
  kNetworkRequired,
  kVerbsOutOfMemory,
  kRegistrationRefused,
  kMemlock,          // In KiB.
  kCompletionError,  // Status, vendor's code.
  kQueuePairFailed,
  kGidInUse,   // The GID.
  kListedGid,  // Index, GID, version.
  kIncompatibleHca,
  kGdrOff,
  kGdrOn,
  kGdrTooFar,
  kPeerMemory,
  kEfa,
  kOfiWarning,
  kDataConnectFailed,

  // Only ever noise.
  kNoPlugin,
  kNoNvls,
  kSocketShutdown,
  kGroupNotDestroyed,
};

}  // namespace gangway::diagnose
