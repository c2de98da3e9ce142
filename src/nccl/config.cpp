#include "nccl/config.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/settings.h"

namespace gangway::nccl {
namespace {

constexpr std::size_t kLargestConfig = 4 * kKiB;

// A newer field can lie in an older layout's padding, so the size alone does not tell.
std::size_t bytes_in_release(unsigned version) {
  if (version < 21400) return offsetof(ConfigLayout, blocking);
  if (version < 21700) return offsetof(ConfigLayout, cga_cluster_size);
  if (version < 21800) return offsetof(ConfigLayout, split_share);
  if (version < 22600) return offsetof(ConfigLayout, traffic_class);
  if (version < 22700) return offsetof(ConfigLayout, comm_name);
  if (version < 22800) return offsetof(ConfigLayout, channels_per_net_peer);
  return sizeof(ConfigLayout);
}

Status check_fields(const ConfigLayout& config) {
  struct Range {
    const char* name;
    int value;
    int least;
    int most;
  };
  for (const auto& [name, value, least, most] :
       {Range{"blocking", config.blocking, 0, 1},
        Range{"cgaClusterSize", config.cga_cluster_size, 0, INT_MAX},
        Range{"minCTAs", config.min_ctas, 1, INT_MAX},
        Range{"maxCTAs", config.max_ctas, std::max(config.min_ctas, 1), INT_MAX},
        Range{"splitShare", config.split_share, 0, 1},
        Range{"collnetEnable", config.collnet_enable, 0, 1},
        Range{"CTAPolicy", config.cta_policy, 0, INT_MAX},
        Range{"shrinkShare", config.shrink_share, 0, 1},
        Range{"nvlsCTAs", config.nvls_ctas, 1, INT_MAX},
        Range{"nChannelsPerNetPeer", config.channels_per_net_peer, 1, INT_MAX},
        Range{"nvlinkCentricSched", config.nvlink_centric_sched, 0, 1}}) {
    if (value == ConfigLayout::kUnset || (value >= least && value <= most)) continue;
    return fail(Code::kInvalidArgument, "config.{} is {}, not {}", name, value,
                most == 1 ? "0 or 1" : text("at least {}", least));
  }
  return {};
}

}  // namespace

Result<Config> Config::read(const ConfigLayout* given) {
  ConfigLayout fields;
  Config config;
  if (given != nullptr) {
    if (given->size < offsetof(ConfigLayout, blocking) || given->size > kLargestConfig ||
        given->magic != fields.magic) {
      return fail(Code::kInvalidArgument, "config was not set to NCCL_CONFIG_INITIALIZER");
    }
    config.bytes_.assign(reinterpret_cast<const char*>(given), given->size);
    config.bytes_.copy(reinterpret_cast<char*>(&fields), bytes_in_release(given->version));
  }
  GW_TRY(check_fields(fields));
  if (fields.comm_name != nullptr) config.name_ = fields.comm_name;
  if (fields.net_name != nullptr) config.net_name_ = fields.net_name;

  const auto blocking = setting::kBlocking.number();
  config.blocking_ = blocking == 1 || (blocking != 0 && fields.blocking != 0);
  if (fields.max_ctas != ConfigLayout::kUnset) config.most_blocks_ = fields.max_ctas;
  if (const auto most = setting::kMaxBlocks.number(); most && *most >= 1 && *most <= INT_MAX) {
    config.most_blocks_ = static_cast<int>(*most);
  }
  return config;
}

std::vector<std::uint64_t> Config::bytes_for_nccl() const {
  if (bytes_.empty()) return {};
  std::vector<std::uint64_t> words(
      divide_up(std::max(bytes_.size(), sizeof(ConfigLayout)), sizeof(std::uint64_t)));
  bytes_.copy(reinterpret_cast<char*>(words.data()), bytes_.size());
  const auto point_to = [&](std::size_t offset, const std::string& own) {
    std::uint64_t& word = words[offset / sizeof(std::uint64_t)];
    if (word != 0) word = reinterpret_cast<std::uintptr_t>(own.c_str());
  };
  point_to(offsetof(ConfigLayout, net_name), net_name_);
  point_to(offsetof(ConfigLayout, comm_name), name_);
  return words;
}

}  // namespace gangway::nccl
