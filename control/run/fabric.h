// The switches and adapters of a scenario, built and cabled, with the manager or the routes that they need.
#pragma once

#include "control/insight/fabric_state.h"
#include "control/scenario/scenario.h"
#include "control/sm/subnet_manager.h"

namespace fabemu {

class GroupController;
class RoceSwitch;

/// Looks after the links that leave the model, and tells the other parts of a lab what they need to know.
class FabricBorder {
public:
    virtual ~FabricBorder() = default;
    virtual void hold_down(Endpoint end, bool held) = 0;
    virtual void on_inner_link_change() = 0;
    virtual void on_listener_change(const Gid& group, NodeIndex adapter, bool listens) = 0;

    /// Why the port at this end is down, if it is on a device.
    [[nodiscard]] virtual std::string_view trouble(Endpoint end) const = 0;
};

/// A node that this process does not run is here too, as a stand-in that gets no events.
class Fabric {
public:
    /// The scenario and the pool must outlive the fabric.
    Fabric(const Scenario& scenario, BufferPool& buffers);
    ~Fabric();

    /// Trains the links and, if there is a manager, runs the engine until every port is active.
    /// External links, and then the manager too, are left to the border.
    /// Throws InputError if the fabric is in pieces, or the manager cannot get there.
    void bring_up();

    Engine& engine() { return engine_; }
    [[nodiscard]] const Engine& engine() const { return engine_; }
    [[nodiscard]] const Graph& graph() const { return scenario_.graph; }
    [[nodiscard]] const FabricState& state() const { return nodes_; }
    [[nodiscard]] const Placement& placement() const { return scenario_.placement; }
    void set_border(FabricBorder* border) { border_ = border; }
    [[nodiscard]] const FabricBorder* border() const { return border_; }
    [[nodiscard]] bool is_ethernet() const { return scenario_.mode == Mode::roce; }

    /// In whichever part.
    [[nodiscard]] bool has_manager() const { return !is_ethernet() && scenario_.ib.embedded_manager; }

    /// Null unless this process runs it.
    [[nodiscard]] SubnetManager* manager() const { return manager_.get(); }

    /// What made the routes, if there are any.
    [[nodiscard]] std::optional<RoutingEngine> routing() const;

    [[nodiscard]] Adapter& adapter(NodeIndex node) const { return *nodes_.adapters[graph()[node].ordinal]; }
    [[nodiscard]] Switch& switch_at(NodeIndex node) const { return *nodes_.switches[graph()[node].ordinal]; }
    [[nodiscard]] Port& port(Endpoint end) const;
    [[nodiscard]] Lid lid(NodeIndex node) const { return port({node, 0}).settings().lid; }

    /// What switches know a node by: its LID or its station. 0 if it has none.
    [[nodiscard]] uint32_t address_of(NodeIndex node) const;

    /// The least MTU on any of the ways there and back.
    [[nodiscard]] uint32_t path_mtu(NodeIndex a, NodeIndex b) const;

    // A link is down while it has been cut more often than mended.
    void cut(Endpoint end);
    void mend(Endpoint end);

    /// Has an Ethernet fabric's routes catch up, in their own time.
    void note_link_change();

    void set_listener(const Gid& group, NodeIndex adapter, bool listens);

    /// When an Ethernet fabric's routes catch up with its links; kNever if they have. Call `converge` then.
    [[nodiscard]] Time converges_at() const { return converges_at_; }
    void converge();

    /// At a barrier: brings the multicast trees of an Ethernet fabric up to date with their members.
    void route_groups();

    /// How long after the last packet has stopped a pause may still run out, and set things going again.
    [[nodiscard]] Time longest_pause() const;

    template <class Visitor>
    void for_each_port(NodeIndex node, Visitor visit) const {
        for (PortNumber number = 1; number <= graph()[node].port_count(); ++number) visit(port({node, number}));
    }

private:
    void build_infiniband();
    void build_ethernet();

    [[nodiscard]] std::vector<RoceSwitch*> roce_switches() const;
    void set_cut(Endpoint end, bool cut);
    [[nodiscard]] uint32_t least_mtu(NodeIndex from, NodeIndex to) const;

    const Scenario& scenario_;
    Engine engine_;
    FabricState nodes_;
    std::unique_ptr<SubnetManager> manager_;
    std::unique_ptr<GroupController> groups_;  // on Ethernet
    std::map<Endpoint, unsigned> cuts_;        // by a link's lesser end
    Time converges_at_ = kNever;
    FabricBorder* border_ = nullptr;
    bool mixed_mtus_ = false;
};

}  // namespace fabemu
