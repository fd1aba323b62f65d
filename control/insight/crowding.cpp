// A collision is a full link with an idle twin, and flows on it whose own ends have room.
#include "control/insight/crowding.h"

#include <fmt/format.h>

namespace fabemu {
namespace {

// Congestion control leaves a link a little short of full.
constexpr double kCrowded = 0.85;
constexpr double kHalfIdle = 0.55;

using Flows = std::vector<const ActiveFlow*>;

Observation observe(Finding::Kind kind, const Port& port, const Flows& flows, const std::string& what,
                    std::string remedy) {
    Finding finding{kind, "", {port.node().name(), port.peer()->node().name()}, link_name(port), std::move(remedy)};
    finding.flows.reserve(flows.size());
    for (const ActiveFlow* flow : flows) finding.flows.push_back(flow->id);
    finding.ports = {&port};
    finding.message = fmt::format("{} {}", list_some(finding.flows), what);
    std::string subject = fmt::format("{} {}", finding.kind_name(), finding.place);
    return {std::move(finding), std::move(subject), flows.size()};
}

std::optional<Observation> find_collision(const Port& port, Flows flows, const Backpressure& pressure) {
    Switch* node = switch_of(port);
    std::erase_if(flows, [&](const ActiveFlow* flow) {
        return pressure.busy_share(*flow->path.front()) >= kCrowded ||
               pressure.busy_share(*flow->path.back()) >= kCrowded;
    });
    if (node == nullptr || flows.size() < 2) return std::nullopt;
    for (const ActiveFlow* flow : flows) {
        for (const PortNumber way : node->ways_to(destination_of(flow->headers))) {
            const Port& twin = node->port(way);
            if (!twin.is_up() || pressure.busy_share(twin) > kHalfIdle) continue;
            return observe(
                Finding::Kind::hash_collision, port, flows,
                fmt::format("all hash onto {}, which is full, while port {} is as good a way and {:.0f}% busy",
                            link_name(port), way, 100 * pressure.busy_share(twin)),
                "Give one of them another flow label, use more queue pairs for each peer, or set "
                "roce.balance to pinned, flowlet or cells.");
        }
    }
    return std::nullopt;
}

Observation of_receiver(const Port& port, const Flows& flows, double share) {
    const std::string& name = port.peer()->node().name();
    Observation seen = observe(
        Finding::Kind::slow_receiver, port, flows,
        fmt::format("must wait {:.0f}% of the time, because {} does not take what it is sent", 100 * share, name),
        fmt::format("See why {} is slow, before it holds up others too.", name));
    seen.finding.place = name;
    std::swap(seen.finding.nodes[0], seen.finding.nodes[1]);
    return seen;
}

}  // namespace

std::vector<Observation> find_crowding(const FabricState& fabric, const Backpressure& pressure,
                                       const FlowNamer& name_of, Time since) {
    std::map<Output, Flows> on_link;
    fabric.for_each_port([&](const Port& port) {
        if (port.peer() != nullptr && pressure.busy_share(port) >= kCrowded) on_link[{&port, 0}];
    });
    std::map<const Port*, double> to_slow_hosts;
    for (const auto& [held, share] : pressure.held()) {
        const auto root = switch_of(*held.port->peer()) == nullptr ? pressure.root_of(held) : std::nullopt;
        if (!root) continue;
        to_slow_hosts[held.port] = share;
        on_link[{held.port, 0}];
    }
    if (on_link.empty()) return {};
    const std::vector<ActiveFlow> flows = Directory(fabric, name_of).flows_since(since).first;
    for (const ActiveFlow& flow : flows) {
        for (const Port* port : flow.path) {
            if (pressure.busy_share(*port) < kCrowded && to_slow_hosts.empty()) continue;
            if (const auto full = on_link.find({port, 0}); full != on_link.end()) full->second.push_back(&flow);
        }
    }

    std::vector<Observation> found;
    for (const auto& [output, sharing] : on_link) {
        const Port& port = *output.port;
        const double gbps = port.link().speed.rate.gbps();
        if (sharing.empty()) continue;
        if (const auto slow = to_slow_hosts.find(&port); slow != to_slow_hosts.end()) {
            found.push_back(of_receiver(port, sharing, slow->second));
        } else if (port.link().speed.rate < port.full_speed().rate) {
            found.push_back(observe(Finding::Kind::slow_link, port, sharing,
                                    fmt::format("can get no more than {:g} Gb/s through {}, whose cable is for {:g}",
                                                gbps, link_name(port), port.full_speed().rate.gbps()),
                                    "Replace or retrain the cable. Routes do not avoid a link that is slow but up."));
        } else if (auto collision = find_collision(port, sharing, pressure)) {
            found.push_back(std::move(*collision));
        } else if (sharing.size() > 1) {
            found.push_back(observe(Finding::Kind::congestion, port, sharing,
                                    fmt::format("share the {:g} Gb/s of {}, which is full", gbps, link_name(port)),
                                    "Nothing is broken. Send less this way at once, or add capacity."));
        }
    }
    return found;
}

}  // namespace fabemu
