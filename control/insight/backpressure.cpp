// Differences of the ports' counters, and a look into the queues.
#include "control/insight/backpressure.h"

namespace fabemu {
namespace {

// A queue that drains at less than this is not what holds anything up.
constexpr double kFullEnough = 0.6;

using Lane = std::pair<PortNumber, Vl>;

/// For each input, where most of its packets wait.
std::map<Lane, Lane> commonest_outputs(const Switch& node) {
    std::map<Lane, Lane> outputs;
    std::map<Lane, size_t> most;
    for (PortNumber number = 1; number <= node.port_count(); ++number) {
        for_each_lane(node.waiting(number), [&](Vl lane) {
            std::map<Lane, size_t> packets;
            node.for_each_waiting(number, lane, [&](const Packet& packet) {
                if (packet.ingress != 0) ++packets[{packet.ingress, packet.ingress_vl}];
            });
            for (const auto& [input, count] : packets) {
                if (count <= most[input]) continue;
                most[input] = count;
                outputs[input] = {number, lane};
            }
        });
    }
    return outputs;
}

}  // namespace

void Backpressure::measure(Time window) {
    held_.clear();
    causes_.clear();
    readings_.resize(fabric_.switches.size() + fabric_.adapters.size());
    std::map<NodeId, Switch*> beyond;
    fabric_.for_each_port([&](const Port& port) {
        std::vector<Reading>& of_node = readings_[raw(port.node().id())];
        if (of_node.empty()) of_node.resize(port.node().port_count() + 1U);
        Reading& reading = of_node[port.number()];
        const uint64_t bytes = port.counters().xmit_bytes + port.counters().xmit_packets * port.wire_size(0);
        const auto sent = static_cast<double>(bytes - std::exchange(reading.wire_bytes, bytes));
        reading.busy = sent * 8 / (port.link().speed.rate.gbps() * 1e3 * in_microseconds(window));

        for_each_lane(port.lanes_ever_held_back(), [&](Vl lane) {
            const Time total = port.held_back(lane);
            const double share =
                in_microseconds(total - std::exchange(held_before_[{&port, lane}], total)) / in_microseconds(window);
            if (share < kHeldShare) return;
            held_[{&port, lane}] = share;
            if (Switch* next = switch_of(*port.peer())) beyond[next->id()] = next;
        });
    });
    for (const auto& entry : beyond) find_causes(*entry.second);
}

void Backpressure::find_causes(Switch& node) {
    for (const auto& [input, output] : node.ask([&] { return commonest_outputs(node); }))
        causes_[{node.port(input.first).peer(), input.second}] = {&node.port(output.first), output.second};
}

std::optional<Backpressure::Root> Backpressure::root_of(Output held) const {
    for (size_t steps = 0; steps < held_.size(); ++steps) {
        const Port& input = *held.port->peer();
        if (switch_of(input) == nullptr)
            return input.buffered(held.lane) != 0 ? std::optional(Root{held, true}) : std::nullopt;
        const auto cause = causes_.find(held);
        if (cause == causes_.end()) break;
        held = cause->second;
        if (!held_.contains(held))
            return busy_share(*held.port) >= kFullEnough ? std::optional(Root{held, false}) : std::nullopt;
    }
    return std::nullopt;
}

}  // namespace fabemu
