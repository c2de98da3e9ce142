#include "broker/pairing.h"

namespace gangway::broker {
namespace {

void add_copies(GpuReport& gpu, const CopyQueue& copy_queue) {
  gpu.copies += copy_queue.copies();
  gpu.copied_bytes += copy_queue.copied_bytes();
}

}  // namespace

std::string Enrolment::describe() const {
  return text("\"{}\" (uid {}{})", label, uid, slots ? ", " + slots->gpu().report.uuid : "");
}

Result<std::unique_ptr<Pairing>> Pairing::start(std::uint64_t id, const GpuPool& pool,
                                                std::array<Enrolment, 2> ends) {
  auto pairing = std::make_unique<Pairing>(id, std::move(ends));
  for (const int sender : {0, 1}) {
    const Slots& from = *pairing->ends_[sender].slots;
    const Slots& to = *pairing->ends_[1 - sender].slots;
    if (from.boxes().bytes != to.boxes().bytes) {
      return fail(cause::kBrokerRefused, "the two clients' slots differ in size");
    }
    GW_TRY(to.open_to(from));
    GW_TRY(pool.check_pair(from.gpu(), to.gpu()));
    const cuda::ContextScope scope(from.copy_worker().context());
    GW_ASSIGN(pairing->copy_queues_[sender], CopyQueue::create(from.boxes(), to.boxes()));
  }
  for (const int sender : {0, 1}) {
    pairing->ends_[sender].slots->copy_worker().serve(*pairing->copy_queues_[sender]);
  }
  return pairing;
}

Pairing::~Pairing() {
  for (const int sender : {0, 1}) {
    if (!copy_queues_[sender]) continue;
    const Slots& from = *ends_[sender].slots;
    add_copies(from.gpu().report, *copy_queues_[sender]);
    const cuda::ContextScope scope(from.copy_worker().context());
    copy_queues_[sender].reset();
  }
}

Status Pairing::status() const {
  for (const int sender : {0, 1}) {
    const CopyQueue& copy_queue = *copy_queues_[sender];
    if (!copy_queue.is_retired() || copy_queue.status()) continue;
    return fail(cause::kBrokerRefused, "the broker ended pairing {} while serving {}: {}", id_,
                ends_[sender].describe(), copy_queue.status().error().detail);
  }
  return {};
}

void Pairing::close() {
  for (const auto& copy_queue : copy_queues_) copy_queue->close();
}

bool Pairing::is_over() const {
  return copy_queues_[0]->is_retired() && copy_queues_[1]->is_retired();
}

void Pairing::count_into(std::vector<GpuReport>& gpus) const {
  for (const int sender : {0, 1}) {
    add_copies(gpus[ends_[sender].slots->gpu().device.ordinal], *copy_queues_[sender]);
  }
}

PairingReport Pairing::report() const {
  PairingReport report{id_, {}, copy_queues_[0]->copied_bytes() + copy_queues_[1]->copied_bytes()};
  for (const Enrolment& end : ends_) {
    report.ends.push_back({end.uid, end.label, end.slots->gpu().report.uuid});
  }
  return report;
}

std::string Pairing::describe() const {
  return text("pairing {} joins {} and {}", id_, ends_[0].describe(), ends_[1].describe());
}

}  // namespace gangway::broker
