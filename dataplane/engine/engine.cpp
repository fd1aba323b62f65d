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

bool Engine::is_own(size_t node) const {
    if (shard_.own == Shard::kElsewhere) return shard_.of_node[node] != shard_.processes->own();
    return shard_.of_node.empty() || shard_.of_node[node] == shard_.own;
}

NodeId Engine::add(Node& node) {
    while (!is_own(added_)) ++added_;
    nodes_.resize(std::max(nodes_.size(), added_ + 1));
    if (shard_.own != Shard::kElsewhere) nodes_[added_] = {&node, &events_};
    return static_cast<NodeId>(added_++);
}

void Engine::post(Event event) {
    const size_t node = raw(event.node());
    if (shard_.own != Shard::kElsewhere) mail_.post(shard_.of_node[node], shift_of_[node], event);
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
    if (regions_.empty() && events_.first_time() > limit) now_ = std::max(now_, limit);
    return count;
}

void Engine::divide(const Division& division) {
    if (shard_.own == Shard::kElsewhere) return;
    std::vector<Event> pending;
    const auto empty = [&](WheelScheduler& queue) {
        for (Event event; queue.pop_until(kNever - Time(1), event);) pending.push_back(event);
    };
    empty(events_);
    for (Region& region : regions_) empty(region.events);

    across_ = division.across;
    window_ = std::min(division.within, later_by(across_, across_));
    regions_.clear();
    shift_of_.clear();
    std::vector<Region*> made(division.shifts.size());
    for (size_t node = 0; node < nodes_.size(); ++node) {
        shift_of_.push_back(division.shifts[division.region_of[node]]);
        if (nodes_[node].node == nullptr) continue;
        Region*& region = made[division.region_of[node]];
        if (region == nullptr) region = &regions_.emplace_back();
        region->shift = shift_of_.back();
        region->nodes.push_back(nodes_[node].node);
        nodes_[node].queue = &region->events;
    }
    if (regions_.empty()) regions_.emplace_back();
    for (const Event& event : pending) schedule_upkeep(event);
}

Standing Engine::standing_of_regions() const {
    Standing own{.last_work = last_work_, .packets = packets_.in_use()};
    for (const Region& region : regions_)
        own.first[region.shift] = std::min(own.first[region.shift], region.events.first_time());
    own.join(mail_.standing());
    return own;
}

// Nothing that the other shift has yet to do reaches this one before `across_`, and nothing that its own other regions
// do before `window_`, whether directly or by way of the other shift. All shards come to the same windows.
size_t Engine::run_regions(Time limit, size_t budget) {
    Time level = Time::min();
    for (size_t count = 0;;) {
        Standing all = standing_of_regions();
        all.events = count;
        if (shard_.exchange != nullptr) all = mail_.trade(all, *shard_.exchange, *this);
        const uint8_t shift = all.first[1] < all.first[0] ? 1 : 0;
        const Time first = all.first[shift];
        if (first > level) {
            now_ = std::max(now_, first > limit ? limit : level);
            if (first > limit || first == kNever || all.events >= budget) return all.events;
            level = std::min(limit, later_by(first, window_ * kWindowsOfStretch));
        }
        count += run_shift(shift, std::min({level, later_by(first, window_ - Time(1)),
                                            later_by(all.first[1 - shift], across_ - Time(1))}));
    }
}

size_t Engine::run_shift(uint8_t shift, Time end) {
    size_t count = 0;
    for (Region& region : regions_) {
        if (region.shift != shift || region.events.first_time() > end) continue;
        for (int stage = 0; stage < Node::kWarmUpStages && region.last_count > region.nodes.size(); ++stage) {
            for (Node* node : region.nodes) node->warm_up(stage);
        }
        count += region.last_count = run_queue(region.events, end, SIZE_MAX);
    }
    return count;
}

Time Engine::step_alone() {
    const Time moment = next_event();
    running_ = true;
    for (Region& region : regions_) run_queue(region.events, moment, SIZE_MAX);
    running_ = false;
    return moment;
}

PacketPtr Engine::copy(const Packet& packet) {
    PacketPtr twin = packets_.allocate();
    static_cast<PacketFields&>(*twin) = packet;
    if (packet.payload) twin->payload = buffers_.allocate();
    std::copy_n(packet.payload.get(), packet.payload ? packet.buffer_used() : 0, twin->payload.get());
    return twin;
}

bool Engine::step() {
    return next_event() != kNever && run_until(next_event()) > 0;
}

}  // namespace fabemu
