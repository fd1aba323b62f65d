// The embedded subnet manager. It has one adapter's QP0, and no other view of the fabric or hold on it.
#pragma once

#include "control/sm/discovery.h"
#include "control/sm/subnet_policy.h"

namespace fabemu {

class SubnetManager {
public:
    SubnetManager(IbAdapter& adapter, const SubnetPolicy& policy);

    /// Discovers the subnet, assigns LIDs, programs every table and activates every port, as the engine runs.
    /// Does nothing while a sweep is under way. After the first, each change of a link starts one too.
    void sweep();

    [[nodiscard]] bool sweeping() const { return phase_ != Phase::idle; }

    // Of the last sweep.
    [[nodiscard]] const Graph& discovered() const { return subnet_.graph; }
    [[nodiscard]] RoutingEngine routing() const { return routes_.engine; }
    [[nodiscard]] const std::vector<std::string>& failures() { return window_.failures(); }

    [[nodiscard]] uint64_t smps_sent() const { return window_.sent(); }

private:
    // Every node is through one phase before any starts the next, so no port is active before all routes are there.
    enum class Phase : uint8_t { discover, configure, arm, activate, idle };

    void on_subnet_change();
    bool refill(bool drained);
    [[nodiscard]] Lid lid_of(NodeIndex node) const { return lids_.at(subnet_.graph[node].guid); }
    void plan();
    bool visit(NodeIndex node);
    void configure_ports(NodeIndex node);
    void configure_lanes(NodeIndex node, PortNumber port);
    void configure_forwarding(NodeIndex node);
    bool step_ports(NodeIndex node, PortState to);
    void set(NodeIndex node, uint16_t attribute, uint32_t modifier, const wire::smp::Data& data);
    void set_port_info(Endpoint port, const wire::smp::Data& info);
    wire::smp::Data& port_info(Endpoint port) { return subnet_.contacts[port.node].port_info[port.port]; }

    SubnetPolicy policy_;
    SmpWindow window_;
    Phase phase_ = Phase::idle;
    NodeIndex next_node_ = 0;
    std::optional<Discovery> discovery_;
    Subnet subnet_;
    Routes routes_;
    std::unordered_map<Guid, Lid> lids_;  // a node keeps its LID however long it is away
    std::vector<std::optional<NodeIndex>> by_lid_;
};

}  // namespace fabemu
