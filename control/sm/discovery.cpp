// A breadth-first walk: NodeInfo through each port that is up, then the ports of each node that is new.
#include "control/sm/discovery.h"

#include <fmt/format.h>

#include <algorithm>

namespace fabemu {

using wire::get;

Discovery::Discovery(SmpWindow& window) : window_(window) {
    probe({}, std::nullopt);
}

void Discovery::probe(const DirectedPath& path, std::optional<End> from) {
    window_.submit({path, UMAD_SM_ATTR_NODE_INFO, 0, std::nullopt,
                    [this, path, from](ByteView info) { on_node_info(path, from, info); }});
}

void Discovery::on_node_info(const DirectedPath& path, std::optional<End> from, ByteView info) {
    namespace field = wire::node_info;
    const auto guid = get<Guid>(info, field::kNodeGuid);
    const auto ports = get<PortNumber>(info, field::kPorts);
    const auto arrival = get<PortNumber>(info, field::kLocalPort);
    const bool is_switch = get(info, field::kType) == field::kSwitch;
    const bool is_new = !found_.contains(guid);
    // The answer may have come from another machine.
    const auto is_free = [&] {
        const std::optional<End>& peer = found_[guid].peers[arrival];
        return !peer || (peer->node == from->node && peer->port == from->port);
    };
    if (from && (arrival == 0 || arrival > ports || ports > (is_switch ? kMaxPorts : 1) ||
                 (!is_new && (found_[guid].peers.size() != ports + 1U || !is_free())))) {
        window_.failures().push_back(fmt::format(
            "the NodeInfo on path 0,{} is impossible, or contradicts another with its GUID", fmt::join(path, ",")));
        return;
    }
    Found& node = found_[guid];
    if (is_new) {
        node.is_switch = is_switch;
        node.contact = {path, std::vector<wire::smp::Data>(ports + 1U)};
        node.peers.resize(ports + 1U);
        window_.submit({path, UMAD_SM_ATTR_NODE_DESC, 0, std::nullopt, [&node](ByteView text) {
                            node.name.assign(text.begin(), std::find(text.begin(), text.end(), 0));
                        }});
        for (unsigned port = node.is_switch ? 0 : 1; port <= ports; ++port) {
            const End end{guid, static_cast<PortNumber>(port)};
            window_.submit({path, UMAD_SM_ATTR_PORT_INFO, port, std::nullopt,
                            [this, end](ByteView port_info) { on_port_info(end, port_info); }, node.is_switch});
        }
    }
    if (!from) {
        manager_ = guid;
        return;
    }
    node.peers[arrival] = from;
    found_[from->node].peers[from->port] = End{guid, arrival};
}

void Discovery::on_port_info(End end, ByteView info) {
    Found& node = found_[end.node];
    std::copy(info.begin(), info.end(), node.contact.port_info[end.port].begin());

    const bool leads_on = node.is_switch ? end.port != 0 : end.node == manager_;
    const bool is_up = get<PortState>(info, wire::port_info::kState) > PortState::down;
    if (!leads_on || !is_up || node.peers[end.port] || node.contact.path.size() == wire::smp::kMaxHops) return;
    DirectedPath path = node.contact.path;
    path.push_back(end.port);
    probe(path, end);
}

Subnet Discovery::finish() {
    Subnet subnet;
    std::map<Guid, NodeIndex> index_of;
    // An adapter that went away before it had described its port is left out.
    std::erase_if(found_, [this](const auto& entry) {
        const Found& node = entry.second;
        return !node.is_switch && entry.first != manager_ && node.contact.port_info.back() == wire::smp::Data{};
    });
    for (auto& [guid, node] : found_) {
        index_of[guid] =
            subnet.graph.add_node(node.name, guid, node.is_switch, static_cast<PortNumber>(node.peers.size() - 1));
        subnet.contacts.push_back(std::move(node.contact));
    }
    for (const auto& [guid, node] : found_) {
        for (size_t port = 1; port < node.peers.size(); ++port) {
            if (!node.peers[port] || !index_of.contains(node.peers[port]->node)) continue;
            const Endpoint near{index_of[guid], static_cast<PortNumber>(port)};
            const Endpoint far{index_of[node.peers[port]->node], node.peers[port]->port};
            if (near < far) subnet.graph.connect(near, far);
        }
    }
    subnet.manager = index_of[manager_];
    return subnet;
}

}  // namespace fabemu
