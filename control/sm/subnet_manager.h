// The embedded subnet manager. It has one adapter's QP0, and no other view of the fabric or hold on it.
#pragma once

#include "control/sm/multicast_tables.h"
#include "control/sm/subnet_administrator.h"
#include "control/sm/subnet_policy.h"

namespace fabemu {

class SubnetManager {
public:
    SubnetManager(IbAdapter& adapter, const SubnetPolicy& policy);

    /// Discovers the subnet, assigns LIDs, programs every table and activates every port, as the engine runs.
    /// Does nothing while a sweep is under way. After the first, each change of a link starts one too.
    void sweep();

    [[nodiscard]] bool sweeping() const { return phase_ != Phase::idle && !only_groups_; }

    // Of the last sweep.
    [[nodiscard]] const Graph& discovered() const { return subnet_.graph; }
    [[nodiscard]] RoutingEngine routing() const { return subnet_.routes.engine; }
    [[nodiscard]] const std::vector<std::string>& failures() { return window_.failures(); }

    [[nodiscard]] uint64_t smps_sent() const { return window_.sent(); }

private:
    // Every node is through one phase before any starts the next, so no port is active before all routes are there.
    // A change of multicast members alone needs only `prune` and `graft`.
    enum class Phase : uint8_t { discover, configure, prune, graft, arm, activate, idle };

    void on_subnet_change();
    void on_groups_changed();
    void start_sweep();
    bool sweep_again();
    bool refill(bool drained);
    void enter(Phase phase);
    bool plan();
    void assign_lids();
    bool visit(NodeIndex node);
    void configure_ports(NodeIndex node);
    void configure_lanes(NodeIndex node, PortNumber port);
    void configure_forwarding(NodeIndex node);
    bool step_ports(NodeIndex node, PortState to);
    void set(NodeIndex node, uint16_t attribute, uint32_t modifier, const wire::smp::Data& data);
    void set_port_info(Endpoint port, const wire::smp::Data& info);
    wire::smp::Data& port_info(Endpoint port) { return subnet_.contacts[port.node].port_info[port.port]; }

    IbAdapter& adapter_;
    SubnetPolicy policy_;
    SmpWindow window_;
    Phase phase_ = Phase::idle;
    bool only_groups_ = false;
    Time began_{};          // the first attempt at this sweep
    bool changed_ = false;  // since the attempt that is under way began
    unsigned retries_ = 0;
    GeneralServices::Alarm retry_{adapter_.services()};
    NodeIndex next_node_ = 0;
    std::optional<Discovery> discovery_;
    SubnetMap subnet_;
    MulticastGroups groups_{subnet_};
    MulticastTables multicast_{subnet_, groups_, window_};
    SubnetAdministrator administrator_;
};

}  // namespace fabemu
