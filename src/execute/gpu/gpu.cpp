#include "execute/gpu/gpu.h"

#include <map>
#include <mutex>

#include "cause/catalogue.h"
#include "execute/gpu/kernel_image.h"

namespace gangway {
namespace {

// In the order of Kernel.
constexpr std::array kKernelNames{
    "gangway_fused_bulk",   "gangway_fused_packets", "gangway_one_shot",
    "gangway_stream_phase", "gangway_sendrecv",      "gangway_sendrecv_small",
    "gangway_upload_work",  "gangway_copy",          "gangway_hold"};

Result<cuda::ModuleHandle> load_module() {
  // The driver is asked even without kernels, since the tests' simulated one brings its own.
  const void* image = kernel_image() == nullptr ? "no kernels" : kernel_image();
  cuda::ModuleHandle module = nullptr;
  const Status loaded = GW_CUDA(cuModuleLoadData, &module, image);
  if (loaded) return module;
  if (kernel_image() == nullptr) return fail(cause::kBuiltWithoutCuda, "there is a GPU here");

  int version = 0;
  cuda::driver().cuDriverGetVersion(&version);
  if (version / 1000 >= kernels_cuda_major()) return fail(loaded.error());
  return fail(cause::kDriverTooOld, "it supports CUDA {}.{} and the kernels need CUDA {}; {}",
              version / 1000, version % 1000 / 10, kernels_cuda_major(), loaded.error().detail);
}

// Whether it can be launched while the kernel before it ends, because it begins with
// await_earlier_kernels(). That does nothing in code for older GPUs, and graphs need CUDA 12.3.
Result<bool> may_start_early(Kernel kernel, cuda::FunctionHandle function) {
  int architecture = 0;
  int driver = 0;
  GW_TRY(GW_CUDA(cuFuncGetAttribute, &architecture, cuda::kFunctionPtxVersion, function));
  GW_TRY(GW_CUDA(cuDriverGetVersion, &driver));
  return (kernel == Kernel::kFusedBulk || kernel == Kernel::kOneShot ||
          kernel == Kernel::kSendRecv || kernel == Kernel::kSendRecvSmall) &&
         architecture >= 90 && driver >= 12030;
}

}  // namespace

// A module stays until its context goes, because the driver keeps some memory of each that it has
// loaded.
Result<Gpu::Kernels> Gpu::kernels_for(cuda::ContextId id) {
  static std::mutex mutex;
  static std::map<cuda::ContextId, Kernels> loaded;
  const std::lock_guard lock(mutex);
  if (const auto found = loaded.find(id); found != loaded.end()) return found->second;

  Kernels kernels;
  static_assert(kernels.size() == kKernelNames.size());
  GW_ASSIGN(const cuda::ModuleHandle module, load_module());
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    // Asking for a function also loads it, where the driver would otherwise be lazy.
    GW_TRY(GW_CUDA(cuModuleGetFunction, &kernels[i].function, module, kKernelNames[i]));
    GW_ASSIGN(kernels[i].may_start_early, may_start_early(Kernel(i), kernels[i].function));
  }
  return loaded[id] = kernels;
}

Result<Gpu> Gpu::open(const cuda::Context& context) {
  Gpu gpu;
  gpu.context_ = context;
  GW_ASSIGN(gpu.context_id_, cuda::id_of(context.handle));
  GW_ASSIGN(gpu.kernels_, kernels_for(gpu.context_id_));
  GW_ASSIGN(gpu.stream_, cuda::create_stream());
  GW_ASSIGN(gpu.staging_, cuda::allocate_pinned(kStagingBytes));
  return gpu;
}

Result<cuda::DeviceMemory> Gpu::allocate_zeroed(std::size_t bytes) const {
  GW_ASSIGN(auto memory, cuda::allocate_device(bytes));
  GW_TRY(cuda::zero(memory.get(), bytes, stream()));
  return memory;
}

Result<cuda::Allocation> Gpu::allocate_shareable(std::size_t bytes, int handle_types,
                                                 cuda::Mapping& mapping) const {
  GW_ASSIGN(auto allocation, cuda::create_allocation(context_.device, bytes, handle_types));
  GW_ASSIGN(mapping, cuda::map_allocation(allocation, bytes, context_.device));
  GW_TRY(cuda::zero(mapping.get(), bytes, stream()));
  return allocation;
}

Status Gpu::launch_erased(Kernel kernel, std::uint32_t blocks, std::uint32_t threads,
                          void* argument, cuda::StreamHandle stream) const {
  const LoadedKernel& loaded = kernels_[static_cast<std::size_t>(kernel)];
  cuda::LaunchAttribute start_early;
  const cuda::LaunchShape shape{.blocks = {blocks, 1, 1},
                                .threads = {threads, 1, 1},
                                .stream = stream,
                                .attributes = &start_early,
                                .attribute_count = loaded.may_start_early ? 1U : 0U};
  return GW_CUDA(cuLaunchKernelEx, &shape, loaded.function, &argument, nullptr);
}

}  // namespace gangway
