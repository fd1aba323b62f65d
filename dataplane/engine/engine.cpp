// The event loop, over the whole fabric or region by region.
#include "dataplane/engine/engine.h"

#include "dataplane/engine/node.h"

namespace fabemu {
namespace {

// All regions come level this often, which is when a run can stop for its budget.
constexpr int kWindowsOfStretch = 16;

Time later_by(Time time, Time more) {
    return time < kNever - more ? time + more : kNever;
}

}  // namespace

NodeId Engine::add(Node& node) {
    nodes_.push_back({&node, &events_});
    return static_cast<NodeId>(nodes_.size() - 1);
}

[[gnu::always_inline]] inline size_t Engine::run_queue(WheelScheduler& queue, Time limit, size_t budget) {
    size_t count = 0;
    for (Event event; count < budget && queue.pop_until(limit, event); ++count) {
        now_ = event.time;
        nodes_[raw(event.node())].node->handle(event);
    }
    return count;
}

size_t Engine::run_until(Time limit, size_t budget) {
    running_ = true;
    const size_t count = regions_.empty() ? run_queue(events_, limit, budget) : run_regions(limit, budget);
    running_ = false;
    if (next_event() > limit) now_ = std::max(now_, limit);
    return count;
}

void Engine::divide(const Division& division) {
    across_ = division.across;
    window_ = std::min(division.within, later_by(across_, across_));
    regions_ = std::vector<Region>(division.shifts.size());
    for (size_t region = 0; region < regions_.size(); ++region) regions_[region].shift = division.shifts[region];
    for (size_t node = 0; node < nodes_.size(); ++node) {
        Region& region = regions_[division.region_of[node]];
        region.nodes.push_back(nodes_[node].node);
        nodes_[node].queue = &region.events;
    }
    for (Event event; events_.pop_until(kNever - Time(1), event);) schedule_upkeep(event);
}

std::array<Time, 2> Engine::first_times() const {
    std::array<Time, 2> first{kNever, kNever};
    for (const Region& region : regions_)
        first[region.shift] = std::min(first[region.shift], region.events.first_time());
    return first;
}

// Nothing that the other shift has yet to do reaches this one before `across_`, and nothing that its own other regions
// do before `window_`, whether directly or by way of the other shift.
size_t Engine::run_regions(Time limit, size_t budget) {
    size_t count = 0;
    Time level = Time::min();
    for (;;) {
        const std::array<Time, 2> first = first_times();
        const uint8_t shift = first[1] < first[0] ? 1 : 0;
        if (first[shift] > level) {
            now_ = std::max(now_, level);
            if (first[shift] > limit || first[shift] == kNever || count >= budget) return count;
            level = std::min(limit, later_by(first[shift], window_ * kWindowsOfStretch));
        }
        const Time end =
            std::min({level, later_by(first[shift], window_ - Time(1)), later_by(first[1 - shift], across_ - Time(1))});
        for (Region& region : regions_) {
            if (region.shift != shift || region.events.first_time() > end) continue;
            for (int stage = 0; stage < Node::kWarmUpStages && region.last_count > region.nodes.size(); ++stage) {
                for (Node* node : region.nodes) node->warm_up(stage);
            }
            count += region.last_count = run_queue(region.events, end, SIZE_MAX);
        }
    }
}

PacketPtr Engine::copy(const Packet& packet) {
    PacketPtr twin = packets_.allocate();
    twin->tail_arrival = packet.tail_arrival;
    twin->ingress = packet.ingress;
    twin->ingress_vl = packet.ingress_vl;
    twin->share = packet.share;
    twin->headers = packet.headers;
    twin->set_payload(packet.payload_size, packet.payload ? buffers_.allocate() : Buffer());
    twin->frame_size = packet.frame_size;
    twin->payload_at = packet.payload_at;
    twin->kept_size = packet.kept_size;
    const size_t used = std::max<size_t>(packet.kept_size, packet.payload_at + packet.bytes().size());
    std::copy_n(packet.payload.get(), packet.payload ? used : 0, twin->payload.get());
    return twin;
}

bool Engine::step() {
    return next_event() != kNever && run_until(next_event()) > 0;
}

}  // namespace fabemu
