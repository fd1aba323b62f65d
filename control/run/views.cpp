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

std::string_view mode_of(const Fabric& fabric) {
    return name_of(fabric.is_ethernet() ? Mode::roce : Mode::ib);
}

std::string ipv4_of(const Fabric& fabric, NodeIndex node) {
    const Gid gid = ipv4_gid(Station{fabric.address_of(node)});
    return fmt::format("{}.{}.{}.{}", gid[12], gid[13], gid[14], gid[15]);
}

/// Headers by which to follow the tables. With ECMP they decide the path, so a queue pair's own are taken if there is
/// one.
wire::Headers headers_between(const Fabric& fabric, NodeIndex from, NodeIndex to, json::value& qpn) {
    wire::Headers headers;
    headers.lrh.dlid = fabric.lid(to);
    if (!fabric.is_ethernet()) return headers;
    if (fabric.graph()[from].is_switch || fabric.graph()[to].is_switch)
        throw InputError("on Ethernet only hosts have addresses; name two of them");
    const Station destination{fabric.address_of(to)};
    for (const QueuePair* qp : fabric.adapter(from).queue_pairs()) {
        const auto peer =
            qp->busy_with().value_or(QueuePair::Peer{qp->attributes().ah_attr, Qpn{qp->attributes().dest_qp_num}});
        if (station_of(gid_of(peer.address)) != destination) continue;
        qpn = raw(qp->number());
        return qp->headers_to(peer);
    }
    headers.network = wire::Network::ipv4;
    headers.grh = {ipv4_gid(Station{fabric.address_of(from)}), ipv4_gid(destination)};
    return headers;
}

}  // namespace

json::object view_ports(const Fabric& fabric, const std::vector<std::string>& nodes) {
    json::array ports;
    for (const NodeIndex node : select(fabric.graph(), nodes)) {
        fabric.for_each_port(node, [&](const Port& port) {
            json::object row = identify(port);
            row["lid"] = raw(fabric.lid(node));
            if (fabric.is_ethernet())
                row["address"] = fabric.graph()[node].is_switch ? nullptr : json::value(ipv4_of(fabric, node));
            row["guid"] = fmt::format("{:#018x}", raw(port.node().guid()));
            row["state"] = name_of(port.settings().state);
            row["speed"] =
                fabric.is_ethernet() ? fmt::format("{:g}GbE", port.link().speed.rate.gbps()) : port.link().speed.name();
            row["gbps"] = port.link().speed.rate.gbps();
            row["delay_us"] = in_microseconds(port.link().delay);
            row["mtu"] = port.settings().mtu;
            row["vls"] = fabric.is_ethernet() ? kPriorities : port.settings().operational_vls;
            ports.push_back(std::move(row));
        });
    }
    return {{"mode", mode_of(fabric)}, {"ports", std::move(ports)}};
}

json::object view_counters(const Fabric& fabric, const std::vector<std::string>& nodes) {
    json::array ports;
    json::array adapters;
    for (const NodeIndex node : select(fabric.graph(), nodes)) {
        fabric.for_each_port(node, [&](const Port& port) {
            json::object row = identify(port);
            add_counters(row, port.named_counters());
            row["xmit_data_packets"] = port.counters().xmit_data_packets;
            row["xmit_flow_control_packets"] = port.counters().xmit_flow_control;
            row["ecn_marked"] = port.counters().marked;
            json::object& drops = row["drops"].emplace_object();
            for (const auto& [reason, count] : port.counters().drops) drops[describe(reason).name] = count;
            ports.push_back(std::move(row));
        });
        if (fabric.graph()[node].is_switch) continue;
        json::object row{{"node", fabric.graph()[node].name}};
        add_counters(row, fabric.adapter(node).counters().named());
        adapters.push_back(std::move(row));
    }
    return {{"mode", mode_of(fabric)}, {"ports", std::move(ports)}, {"adapters", std::move(adapters)}};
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
            for (const PortNumber port : fabric.switch_at(at).ways_to(fabric.address_of(destination))) {
                json::object row{
                    {"switch", node.name},
                    {"lid", raw(fabric.lid(destination))},
                    {"destination", graph[destination].name},
                    {"port", port},
                    {"peer", node.peers[port] ? json::value(graph[node.peers[port]->node].name) : nullptr}};
                if (fabric.is_ethernet()) row["address"] = ipv4_of(fabric, destination);
                routes.push_back(std::move(row));
            }
        }
    }
    return {{"mode", mode_of(fabric)}, {"routing", to_json(fabric.routing())}, {"routes", std::move(routes)}};
}

json::object view_path(const Fabric& fabric, const std::string& from, const std::string& to) {
    const Graph& graph = fabric.graph();
    const NodeIndex source = graph.node_named(from);
    const NodeIndex target = graph.node_named(to);
    json::value qpn;
    const wire::Headers headers = headers_between(fabric, source, target, qpn);
    const PortNumber first = graph[source].is_switch ? fabric.switch_at(source).way_of(headers) : 1;
    std::vector<const Port*> path;
    if (source != target && first != 0 && first != kNoPort) path = trace(fabric.port({source, first}), headers);
    json::array nodes{json::value(graph[source].name)};
    json::array links;
    for (const Port* output : path) {
        const Port& port = *output;
        json::object link = identify(port);
        link["gbps"] = port.link().speed.rate.gbps();
        link["delay_us"] = in_microseconds(port.link().delay);
        links.push_back(std::move(link));
        nodes.emplace_back(port.peer()->node().name());
    }
    const bool arrives = text_of(nodes.back()) == graph[target].name;
    return {{"mode", mode_of(fabric)},
            {"from", from},
            {"to", to},
            {"qp", qpn},
            {"arrives", arrives},
            {"nodes", std::move(nodes)},
            {"links", std::move(links)}};
}

}  // namespace fabemu
