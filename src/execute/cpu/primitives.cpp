#include "execute/cpu/primitives.h"

#include "execute/cpu/move.h"
#include "execute/interpreter.h"

namespace gangway {
namespace {

constexpr std::uint32_t kCpuSlots = 4;
static_assert(kCpuSlots <= kMostSlotsPerRow);

}  // namespace

CpuPrimitives::CpuPrimitives(const Channels& channels, Waiter& waiter)
    : channels_(channels),
      layout_{.slots = kCpuSlots,
              .bulk_slot_bytes = static_cast<std::uint32_t>(
                  round_down((channels.inbox_bytes - kSignalBytes) / kCpuSlots, kKiB))},
      waiter_(waiter) {
  for (const ChannelView& view : channels.views) {
    has_doorbells_ |= view.traits.proxied;
    for (std::uint32_t slot = 0; view.traits.proxied && slot < kCpuSlots; ++slot) {
      write_flag(view.signals.own[slot].freed, 1);
    }
  }
}

Status CpuPrimitives::run(const StageCall& stage, std::uint32_t tag) {
  const Plan plan = stage.plan(channels_.neighbourhood);
  reduction_ = stage.reduction;
  tag_ = tag;
  interpret(stage.work(plan, {.slot_bytes = layout_.bulk_slot_bytes}), plan, 0, *this);
  return status_;
}

SignalRow& CpuPrimitives::own_row(int port, bool sends) const {
  return channels_.views[port]
      .signals.own[has_doorbells_at(port) ? sequence(port, sends) % kCpuSlots : 0];
}

SignalRow& CpuPrimitives::peer_row(int port, bool sends) const {
  return channels_.views[port]
      .signals.peers[has_doorbells_at(port) ? sequence(port, sends) % kCpuSlots : 0];
}

std::uint32_t& CpuPrimitives::tag_in(SignalRow& row, int port, bool sends) const {
  return layout_.tag(row, has_doorbells_at(port) ? 0 : sequence(port, sends));
}

bool CpuPrimitives::acquire(Traffic traffic) {
  const Ports& ports = channels_.ports;
  status_ = wait_for(traffic);
  for (unsigned rest = traffic.receives; rest != 0 && status_;) {
    const int port = take_port(rest);
    if (tag_in(own_row(port, false), port, false) != tag_) {
      status_ = waiter_.long_wait.report_mismatch(ports.rank[port]);
    }
    slots_.from[port] = layout_.slot(ports.inbox[port], Protocol::kBulk, 0, received_[port]);
  }
  for (unsigned rest = traffic.sends; rest != 0;) {
    const int port = take_port(rest);
    slots_.to[port] = layout_.slot(ports.outbox[port], Protocol::kBulk, 0, sent_[port]);
    written_[port] = {layout_.bulk_slot_bytes, 0};
  }
  return status_.has_value();
}

void CpuPrimitives::move(const Move& move) {
  move_on_cpu(move, slots_, reduction_);
  for (unsigned rest = has_doorbells_ ? move.destinations : 0; rest != 0;) {
    Extent& written = written_[take_port(rest)];
    written = {std::min<std::size_t>(written.begin, move.to_offset),
               std::max<std::size_t>(written.end, move.to_offset + move.bytes)};
  }
}

bool CpuPrimitives::release(Traffic traffic) {
  for (unsigned rest = traffic.sends; rest != 0;) {
    const int port = take_port(rest);
    SignalRow& row = peer_row(port, true);
    tag_in(row, port, true) = tag_;
    if (has_doorbells_at(port)) {
      const std::size_t slot = slots_.to[port] - channels_.ports.outbox[port];
      const auto [begin, end] = written_[port];
      write_flag(own_row(port, true).freed, 0);
      write_flag(row.filled, Extent{slot + std::min(begin, end), slot + end}.pack());
    } else {
      post(row.filled, sent_[port] + 1);
    }
    ++sent_[port];
  }
  for (unsigned rest = traffic.receives; rest != 0;) {
    const int port = take_port(rest);
    if (has_doorbells_at(port)) write_flag(own_row(port, false).filled, 0);
    post(peer_row(port, false).freed, has_doorbells_at(port) ? 1 : received_[port] + 1);
    ++received_[port];
  }
  if (has_doorbells_ && traffic.sends != 0) waiter_.advance_proxies();
  return true;
}

Status CpuPrimitives::wait_for(Traffic traffic) {
  std::array<Wait, std::size_t{2} * kMaxPorts> waits;
  std::size_t count = 0;
  for (unsigned rest = traffic.receives; rest != 0;) {
    const int port = take_port(rest);
    waits[count++] = {&own_row(port, false).filled,
                      has_doorbells_at(port) ? 1 : received_[port] + 1, channels_.ports.rank[port]};
  }
  for (unsigned rest = traffic.sends; rest != 0;) {
    const int port = take_port(rest);
    waits[count++] = {&own_row(port, true).freed,
                      has_doorbells_at(port) ? 1 : layout_.freed_before(sent_[port]),
                      channels_.ports.rank[port]};
  }
  for (std::span rest(waits.data(), count); !rest.empty(); rest = rest.subspan(1)) {
    while (!waiter_.await(*rest[0].signal, rest[0].wanted, kTimeBetweenChecks)) {
      // A slow rank must not hide a dead one.
      GW_TRY(waiter_.long_wait.keep_waiting_for(rest, [](const Wait& wait) {
        return has_reached(read_flag(*wait.signal), wait.wanted) ? -1 : wait.rank;
      }));
    }
    waiter_.long_wait.end_wait();
  }
  return {};
}

}  // namespace gangway
