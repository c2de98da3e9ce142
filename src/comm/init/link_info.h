#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/sent_error.h"
#include "route/link.h"
#include "topology/neighbourhood.h"

namespace gangway {

// What every rank is told of one link during init, so that all choose the same rings and cuts.
struct LinkInfo {
  int from = 0;
  int to = 0;
  LinkLayout layout{};
  std::string route{};
  bool needs_open_gpus = false;          // As each of NCCL's ways between two GPUs does.
  std::string complaint{};               // If the pair is slower than it need be.
  std::vector<SentRefusal> refusals{};   // Only if a report is wanted.
  std::optional<SentError> failure{};    // If no route joins the pair.
  std::uint64_t hierarchical_bytes = 0;  // Of the inbox of its second link, if it has one.
  bool over_rdma = false;

  static auto fields(auto& self) {
    return std::tie(self.from, self.to, self.layout, self.route, self.needs_open_gpus,
                    self.complaint, self.refusals, self.failure, self.hierarchical_bytes,
                    self.over_rdma);
  }

  Medium medium() const { return layout.medium; }
};

inline Status require_all_joined(std::span<const LinkInfo> links) {
  for (const LinkInfo& info : links) {
    if (info.failure) return fail(info.failure->open());
  }
  return {};
}

// The links that collectives on these rings use. Without rings, those of the mesh.
inline std::vector<LinkInfo> links_on(std::span<const Ring> rings, std::vector<LinkInfo> links) {
  // Beyond a mesh, only ring neighbours have channels for the collectives of all ranks.
  std::erase_if(links, [](const LinkInfo& info) { return info.layout.main.collectives == 0; });
  if (rings.empty() || std::ssize(rings.front()) > kMaxPorts) return links;
  std::erase_if(links, [&](const LinkInfo& info) {
    return Neighbourhood::of_rings(info.from, rings).port_of(info.to) < 0;
  });
  return links;
}

}  // namespace gangway
