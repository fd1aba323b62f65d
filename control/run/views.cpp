// Ports, counters, routes and paths as JSON.
#include "control/run/views.h"

#include <numeric>

#include "control/run/fabric.h"
#include "control/topology/input_error.h"

namespace fabemu {
namespace {

/// A host's name stands for all its adapters here.
std::vector<NodeIndex> select(const Graph& graph, const std::vector<std::string>& names) {
    std::vector<NodeIndex> nodes;
    if (names.empty()) {
        nodes = graph.adapters();
        nodes.insert(nodes.end(), graph.switches().begin(), graph.switches().end());
    }
    for (const std::string& name : names) {
        const NodeIndex index = graph.node_named(name);
        if (graph[index].name == name || name.find('/') != std::string::npos) {
            nodes.push_back(index);
        } else {
            const auto& adapters = graph.hosts()[graph[index].host].adapters;
            nodes.insert(nodes.end(), adapters.begin(), adapters.end());
        }
    }
    return nodes;
}

json::object identify(const Port& port) {
    const Port* peer = port.peer();
    return {{"node", port.node().name()},
            {"port", port.number()},
            {"peer", peer != nullptr ? json::value(peer->node().name()) : nullptr},
            {"peer_port", peer != nullptr ? json::value(peer->number()) : nullptr}};
}

void add_counters(json::object& row, const std::vector<NamedCounter>& counters) {
    for (const NamedCounter& counter : counters) row[counter.name] = counter.value;
}

}  // namespace

json::object view_ports(const Fabric& fabric, const std::vector<std::string>& nodes) {
    json::array ports;
    for (const NodeIndex node : select(fabric.graph(), nodes)) {
        fabric.for_each_port(node, [&](const Port& port) {
            json::object row = identify(port);
            row["lid"] = raw(fabric.lid(node));
            row["guid"] = fmt::format("{:#018x}", raw(port.node().guid()));
            row["state"] = name_of(port.settings().state);
            row["speed"] = port.link().speed.name();
            row["gbps"] = port.link().speed.rate.gbps();
            row["delay_us"] = in_microseconds(port.link().delay);
            row["mtu"] = port.settings().mtu;
            row["vls"] = port.settings().operational_vls;
            ports.push_back(std::move(row));
        });
    }
    return {{"ports", std::move(ports)}};
}

json::object view_counters(const Fabric& fabric, const std::vector<std::string>& nodes) {
    json::array ports;
    json::array adapters;
    for (const NodeIndex node : select(fabric.graph(), nodes)) {
        fabric.for_each_port(node, [&](const Port& port) {
            json::object row = identify(port);
            add_counters(row, port.counters().standard(port.xmit_wait()));
            row["xmit_data_packets"] = port.counters().xmit_data_packets;
            row["xmit_flow_control_packets"] = port.counters().xmit_flow_control;
            json::object& drops = row["drops"].emplace_object();
            for (const auto& [reason, count] : port.counters().drops) drops[describe(reason).name] = count;
            ports.push_back(std::move(row));
        });
        if (fabric.graph()[node].is_switch) continue;
        json::object row{{"node", fabric.graph()[node].name}};
        add_counters(row, fabric.adapter(node).counters().named());
        adapters.push_back(std::move(row));
    }
    return {{"ports", std::move(ports)}, {"adapters", std::move(adapters)}};
}

json::object view_routes(const Fabric& fabric, const std::vector<std::string>& nodes) {
    constexpr size_t kMostRoutes = 500'000;
    const Graph& graph = fabric.graph();
    const std::vector<NodeIndex> switches = nodes.empty() ? graph.switches() : select(graph, nodes);
    if (switches.size() * graph.size() > kMostRoutes) {
        throw InputError("that is {} routes; name a few switches", switches.size() * graph.size());
    }
    const std::vector<NodeIndex> destinations = select(graph, {});
    json::array routes;
    for (const NodeIndex at : switches) {
        const GraphNode& node = graph[at];
        if (!node.is_switch) throw InputError("'{}' is a host, and only switches have routes", node.name);
        for (const NodeIndex destination : destinations) {
            const PortNumber port = fabric.switch_at(at).table().lookup(fabric.lid(destination));
            if (port > node.port_count()) continue;
            routes.push_back(
                json::object{{"switch", node.name},
                             {"lid", raw(fabric.lid(destination))},
                             {"destination", graph[destination].name},
                             {"port", port},
                             {"peer", node.peers[port] ? json::value(graph[node.peers[port]->node].name) : nullptr}});
        }
    }
    const SubnetManager* manager = fabric.manager();
    return {{"routing", manager != nullptr ? json::value(kRoutingEngineNames[raw(manager->routing())]) : nullptr},
            {"routes", std::move(routes)}};
}

json::object view_path(const Fabric& fabric, const std::string& from, const std::string& to) {
    const Graph& graph = fabric.graph();
    const NodeIndex source = graph.node_named(from);
    const Fabric::Path path = fabric.trace(source, graph.node_named(to));
    json::array nodes{json::value(graph[source].name)};
    json::array links;
    for (const Endpoint& output : path.outputs) {
        const Port& port = fabric.port(output);
        json::object link = identify(port);
        link["gbps"] = port.link().speed.rate.gbps();
        link["delay_us"] = in_microseconds(port.link().delay);
        links.push_back(std::move(link));
        nodes.emplace_back(port.peer()->node().name());
    }
    return {{"from", from},
            {"to", to},
            {"arrives", path.arrives},
            {"nodes", std::move(nodes)},
            {"links", std::move(links)}};
}

}  // namespace fabemu
