// A search over the links that were up.
#include "control/insight/dead_links.h"

#include <fmt/core.h>

#include <set>

namespace fabemu {
namespace {

constexpr Time kRoutesFollow = 20ms;

std::vector<const Port*> cabled_ports(Node& node) {
    std::vector<const Port*> ports;
    for (PortNumber number = 1; number <= node.port_count(); ++number) {
        if (node.port(number).peer() != nullptr) ports.push_back(&node.port(number));
    }
    return ports;
}

std::optional<Cause> dead_switch(Node& node) {
    const auto ports = cabled_ports(node);
    if (!node.is_switch() || ports.size() < 2 ||
        std::any_of(ports.begin(), ports.end(), [](const Port* each) { return each->is_up(); }))
        return std::nullopt;
    return Cause{Finding::Kind::dead_link,
                 ports.front(),
                 fmt::format("all {} links of {} are down", ports.size(), node.name()),
                 "Bring the switch back; 'fabemu fault list' says if a fault holds it down.",
                 false,
                 node.name()};
}

}  // namespace

bool was_down_during(const Port& port, const Incident& incident) {
    return port.peer() != nullptr && port.first_went_down() <= incident.last &&
           (!port.is_up() || port.came_up() + kRoutesFollow >= incident.first);
}

// If other ways are left, the routes may still not allow them, or not know of them yet.
const Port* link_that_parted(Node& from, const Adapter& target, const Incident& incident) {
    if (was_down_during(target.port(), incident)) return &target.port();
    std::vector<Node*> reached{&target.port().peer()->node()};
    std::set<const Node*> seen{reached.front()};
    const Port* nearest = nullptr;
    for (size_t next = 0; next < reached.size(); ++next) {
        for (const Port* port : cabled_ports(*reached[next])) {
            Node& far = port->peer()->node();
            if (!far.is_switch()) continue;
            if (!was_down_during(*port, incident)) {
                if (seen.insert(&far).second) reached.push_back(&far);
            } else if (&far == &from && reached[next] == reached.front()) {
                return port;
            } else if (nearest == nullptr) {
                nearest = port;
            }
        }
    }
    return seen.contains(&from) ? nullptr : nearest;
}

Cause dead_link_at(const Port& port) {
    for (const Port* end : {&port, static_cast<const Port*>(port.peer())}) {
        if (auto whole = end != nullptr ? dead_switch(end->node()) : std::nullopt) return std::move(*whole);
    }
    const auto rank = [](const Port& end) {
        return std::tuple(!end.node().is_switch(), end.node().id(), end.number());
    };
    const Port& end = port.peer() == nullptr || rank(port) < rank(*port.peer()) ? port : *port.peer();
    const uint64_t times = end.counters().link_downed;
    return {Finding::Kind::dead_link, &end,
            fmt::format("the link from {} {}{}", link_name(end), end.is_up() ? "was down" : "is down",
                        times > 1 ? fmt::format(", {} times so far", times) : ""),
            "Mend the link; 'fabemu fault list' says if a fault holds it down. A longer timeout or more retries "
            "outlast a short loss."};
}

}  // namespace fabemu
