// Building a fabric, bringing it up, and following its tables.
#include "control/run/fabric.h"

#include <algorithm>
#include <unordered_set>

#include "control/insight/design_checks.h"
#include "control/topology/input_error.h"

namespace fabemu {

Fabric::Fabric(const Scenario& scenario, BufferPool& buffers) : scenario_(scenario), engine_(buffers) {
    for (NodeIndex index = 0; index < graph().size(); ++index) {
        const GraphNode& node = graph()[index];
        const NodeIdentity identity{node.name, node.guid};
        if (node.is_switch) {
            switches_.push_back(std::make_unique<IbSwitch>(engine_, identity, node.port_count(),
                                                           scenario.switch_latency, scenario.buffers));
        } else {
            adapters_.push_back(std::make_unique<Adapter>(engine_, identity, scenario.buffers));
        }
    }
    for (const Link& link : graph().links()) Port::connect(port(link.a), port(link.b), link.spec);
    if (scenario.embedded_manager) manager_ = std::make_unique<SubnetManager>(*adapters_.front(), scenario.policy);
}

void Fabric::bring_up() {
    for (const Link& link : graph().links()) {
        port(link.a).train();
        port(link.b).train();
    }
    if (manager_) manager_->sweep();
    while ((!manager_ || manager_->sweeping()) && engine_.step()) {
    }
    if (!manager_) return;

    std::unordered_set<Guid> found;
    for (NodeIndex index = 0; index < manager_->discovered().size(); ++index)
        found.insert(manager_->discovered()[index].guid);
    std::vector<NodeIndex> missed;
    for (NodeIndex index = 0; index < graph().size(); ++index) {
        if (!found.contains(graph()[index].guid)) missed.push_back(index);
    }
    if (!missed.empty()) {
        const bool connected = graph().unreachable_from(graph().adapters().front()).empty();
        std::string why = connected ? "a directed route has at most 63 hops" : "no cables lead there";
        if (connected && !manager_->failures().empty()) why = manager_->failures().front();
        throw InputError("{}: the subnet manager on {} cannot reach {}: {}", scenario_.name, adapters_.front()->name(),
                         list_names(graph(), missed), why);
    }
    if (!manager_->failures().empty()) throw InputError("{}: {}", scenario_.name, manager_->failures().front());
}

IbPort& Fabric::port(Endpoint end) const {
    return graph()[end.node].is_switch ? switch_at(end.node).port(end.port) : adapter(end.node).port();
}

Lid Fabric::lid(NodeIndex node) const {
    return port({node, 0}).settings().lid;
}

Fabric::Path Fabric::trace(NodeIndex from, NodeIndex to) const {
    Path path;
    NodeIndex at = from;
    while (at != to && path.outputs.size() <= switches_.size()) {
        const GraphNode& node = graph()[at];
        if (!node.is_switch && at != from) break;
        const PortNumber output = node.is_switch ? switch_at(at).table().lookup(lid(to)) : 1;
        if (output > node.port_count() || !node.peers[output]) break;
        path.outputs.push_back({at, output});
        at = node.peers[output]->node;
    }
    path.arrives = at == to;
    return path;
}

uint32_t Fabric::path_mtu(NodeIndex a, NodeIndex b) const {
    uint32_t mtu = kMaxMtu;
    for (const Path& path : {trace(a, b), trace(b, a)}) {
        for (const Endpoint& output : path.outputs) mtu = std::min<uint32_t>(mtu, port(output).settings().mtu);
    }
    return mtu;
}

}  // namespace fabemu
