// An output is stuck if it lacks credits, none are on their way, and all that fills the buffer beyond it waits at
// outputs that are stuck too. Outputs that fail the last test are struck out until none does.
#include "control/insight/deadlock.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace fabemu {
namespace {

struct Output {
    NodeId node;
    PortNumber port;
    Vl vl;

    auto operator<=>(const Output&) const = default;
};

struct Blocked {
    const IbSwitch* owner;
    const IbSwitch* next;
    const IbPort* input;  // at the far end
    std::vector<Output> waits_for;
};

std::map<Output, Blocked> outputs_without_credit(const std::vector<std::unique_ptr<IbSwitch>>& switches) {
    std::map<Output, Blocked> blocked;
    for (const auto& owner : switches) {
        for (PortNumber number = 1; number <= owner->port_count(); ++number) {
            for (unsigned rest = owner->queues().waiting(number); rest != 0; rest &= rest - 1) {
                const auto vl = static_cast<Vl>(std::countr_zero(rest));
                const IbPort& port = owner->port(number);
                if (port.credits(vl).available() >= owner->queues().head(number, vl).blocks()) continue;
                const auto* next = dynamic_cast<const IbSwitch*>(&port.peer()->node());
                if (next == nullptr) continue;
                const IbPort& input = next->port(port.peer()->number());
                if (port.credits(vl).settled_with(input.credits(vl), input.buffer_blocks())) {
                    blocked[{owner->id(), number, vl}] = {owner.get(), next, &input, {}};
                }
            }
        }
    }
    return blocked;
}

/// Notes where the far buffer's packets wait. False unless that accounts for all of them.
bool is_held_by(const std::map<Output, Blocked>& blocked, Vl vl, Blocked& entry) {
    entry.waits_for.clear();
    uint32_t held = 0;
    const NodeId node = entry.next->id();
    for (auto it = blocked.lower_bound({node, 0, 0}); it != blocked.end() && it->first.node == node; ++it) {
        const uint32_t before = held;
        entry.next->queues().for_each(it->first.port, it->first.vl, [&](const Packet& packet) {
            if (packet.ingress == entry.input->number() && packet.ingress_vl == vl) held += packet.blocks();
        });
        if (held != before) entry.waits_for.push_back(it->first);
    }
    return held != 0 && held == entry.input->credits(vl).buffered();
}

Finding describe(const std::map<Output, Blocked>& blocked, std::vector<Output> cycle) {
    std::rotate(cycle.begin(), std::min_element(cycle.begin(), cycle.end()), cycle.end());
    Finding finding{Finding::Kind::deadlock};
    std::vector<std::string> steps;
    for (const Output& output : cycle) {
        finding.nodes.push_back(blocked.at(output).owner->name());
        steps.push_back(fmt::format("{} port {} VL {}", finding.nodes.back(), output.port, output.vl));
    }
    finding.message =
        fmt::format("each of these outputs waits for credits from a buffer that only the next can drain: {}",
                    fmt::join(steps, " -> "));
    return finding;
}

}  // namespace

std::vector<Finding> find_deadlocks(const std::vector<std::unique_ptr<IbSwitch>>& switches) {
    auto blocked = outputs_without_credit(switches);
    for (size_t before = 0; before != blocked.size();) {
        before = blocked.size();
        for (auto it = blocked.begin(); it != blocked.end();) {
            it = is_held_by(blocked, it->first.vl, it->second) ? std::next(it) : blocked.erase(it);
        }
    }

    std::vector<Finding> findings;
    std::map<Output, bool> visited;
    for (const auto& entry : blocked) {
        std::vector<Output> path;
        Output at = entry.first;
        for (; !std::exchange(visited[at], true); at = blocked.at(at).waits_for.front()) path.push_back(at);
        if (const auto start = std::find(path.begin(), path.end(), at); start != path.end()) {
            findings.push_back(describe(blocked, {start, path.end()}));
        }
    }
    return findings;
}

}  // namespace fabemu
