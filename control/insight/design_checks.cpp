// Reachability, credit loops, cables too long for their buffers, and lanes that never get a turn.
#include "control/insight/design_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "control/routing/credit_loop.h"
#include "control/topology/quantity.h"
#include "dataplane/wire/smp.h"

namespace fabemu {
namespace {

std::vector<std::string> names_of(const Graph& graph, const std::vector<NodeIndex>& nodes) {
    std::vector<std::string> names;
    names.reserve(nodes.size());
    for (const NodeIndex node : nodes) names.push_back(graph[node].name);
    return names;
}

void check_credit_loop(const Graph& graph, const Routes& routes, std::vector<Finding>& findings) {
    std::vector<NodeIndex> loop;
    for (const Endpoint& output : find_credit_loop(graph, routes)) loop.push_back(output.node);
    if (loop.empty()) return;
    const auto names = names_of(graph, loop);
    findings.push_back({Finding::Kind::credit_loop,
                        fmt::format("{} routes let the buffers of {} -> {} wait for each other, which can deadlock; "
                                    "set ib.routing to auto or updn",
                                    kRoutingEngineNames[raw(routes.engine)], fmt::join(names, " -> "), names.front()),
                        names});
}

/// The most that one VL carries over a link: the whole packets that its credits cover, each round trip.
double credit_limit_gbps(const Scenario& scenario, const Link& link) {
    wire::Headers headers;
    headers.bth.opcode = IBV_OPCODE_RC_RDMA_WRITE_MIDDLE;
    const uint32_t frame = headers.frame_size(link.spec.mtu);
    const uint64_t packets =
        std::min<uint64_t>(scenario.buffers.each.count / wire::kBlockSize, kMaxCredits) / wire::blocks_of(frame);
    Time round_trip = 2 * link.spec.delay + link.spec.speed.rate.time_for(frame + wire::kFlowControlSize);
    for (const Endpoint& end : {link.a, link.b}) {
        if (scenario.graph[end.node].is_switch) round_trip += scenario.switch_latency;
    }
    return static_cast<double>(packets * frame * 8) / in_microseconds(round_trip) / 1e3;
}

void check_credits(const Scenario& scenario, std::vector<Finding>& findings) {
    const auto share = [&](const Link& link) {
        return credit_limit_gbps(scenario, link) / link.spec.speed.rate.gbps();
    };
    const Link* worst = nullptr;
    size_t count = 0;
    for (const Link& link : scenario.graph.links()) {
        if (share(link) >= 0.99) continue;
        ++count;
        if (worst == nullptr || share(link) < share(*worst)) worst = &link;
    }
    if (worst == nullptr) return;
    const auto ends = names_of(scenario.graph, {worst->a.node, worst->b.node});
    const bool at_ceiling = scenario.buffers.each.count >= uint64_t{kMaxCredits} * wire::kBlockSize;
    findings.push_back(
        {Finding::Kind::credit_limited,
         fmt::format(
             "credits limit each VL between {} and {} ({}) to {:.4g} of {:.5g} Gb/s{}; {}", ends[0], ends[1],
             format_time(worst->spec.delay), credit_limit_gbps(scenario, *worst), worst->spec.speed.rate.gbps(),
             count > 1 ? fmt::format(", and {} more links are limited too", count - 1) : "",
             at_ceiling ? "a VL has at most 128 KiB in flight, so spread traffic over SLs" : "raise ib.vl_buffer"),
         ends});
}

void check_lanes(const SubnetPolicy& policy, std::vector<Finding>& findings) {
    std::vector<unsigned> starved;
    for (Vl vl = 0; vl < policy.vls; ++vl) {
        const bool served = (policy.arbitration.low.entries_of(vl) | policy.arbitration.high.entries_of(vl)) != 0;
        const bool used = std::find(policy.sl_to_vl.begin(), policy.sl_to_vl.end(), vl) != policy.sl_to_vl.end();
        if (used && !served) starved.push_back(vl);
    }
    if (starved.empty()) return;
    findings.push_back({Finding::Kind::starved_lane,
                        fmt::format("ib.arbitration gives no weight to VL {}, so the SLs that map there can never send",
                                    fmt::join(starved, ", ")),
                        {}});
}

}  // namespace

std::string list_names(const Graph& graph, const std::vector<NodeIndex>& nodes) {
    constexpr size_t kShown = 6;
    auto names = names_of(graph, nodes);
    names.resize(std::min(names.size(), kShown));
    return fmt::format("{}{}", fmt::join(names, ", "),
                       nodes.size() > kShown ? fmt::format(" and {} more", nodes.size() - kShown) : "");
}

DesignReport check_design(const Scenario& scenario) {
    const Graph& graph = scenario.graph;
    DesignReport report;
    const NodeIndex first = graph.adapters().front();
    if (const auto cut_off = graph.unreachable_from(first); !cut_off.empty()) {
        report.findings.push_back(
            {Finding::Kind::unreachable,
             fmt::format("no path leads from {} to {}", graph[first].name, list_names(graph, cut_off)),
             names_of(graph, cut_off)});
    } else if (scenario.embedded_manager) {
        if (const auto far = graph.unreachable_from(first, wire::smp::kMaxHops); !far.empty()) {
            report.findings.push_back(
                {Finding::Kind::unreachable,
                 fmt::format("the subnet manager on {} cannot reach {}: a directed route has at most {} hops",
                             graph[first].name, list_names(graph, far), wire::smp::kMaxHops),
                 names_of(graph, far)});
        }
        const Routes routes = route(graph, scenario.policy.routing);
        report.routing = routes.engine;
        check_credit_loop(graph, routes, report.findings);
    }
    check_credits(scenario, report.findings);
    if (scenario.embedded_manager) check_lanes(scenario.policy, report.findings);
    return report;
}

}  // namespace fabemu
