// The switches, adapters and manager of a scenario, built and cabled.
#pragma once

#include "control/scenario/scenario.h"
#include "control/sm/subnet_manager.h"
#include "dataplane/switch/ib_switch.h"

namespace fabemu {

class Fabric {
public:
    /// The scenario and the pool must outlive the fabric.
    Fabric(const Scenario& scenario, BufferPool& buffers);

    /// Trains the links and, if there is a manager, runs the engine until every port is active.
    /// Throws InputError if the manager cannot get there.
    void bring_up();

    Engine& engine() { return engine_; }
    [[nodiscard]] const Engine& engine() const { return engine_; }
    [[nodiscard]] const Graph& graph() const { return scenario_.graph; }

    /// Null with `ib.sm: none`.
    [[nodiscard]] SubnetManager* manager() const { return manager_.get(); }

    [[nodiscard]] Adapter& adapter(NodeIndex node) const { return *adapters_[graph()[node].ordinal]; }
    [[nodiscard]] IbSwitch& switch_at(NodeIndex node) const { return *switches_[graph()[node].ordinal]; }
    [[nodiscard]] const std::vector<std::unique_ptr<IbSwitch>>& switches() const { return switches_; }
    [[nodiscard]] IbPort& port(Endpoint end) const;
    [[nodiscard]] Lid lid(NodeIndex node) const;

    /// The ports that a packet leaves by, according to the tables that the switches hold now.
    struct Path {
        std::vector<Endpoint> outputs;
        bool arrives = false;
    };
    [[nodiscard]] Path trace(NodeIndex from, NodeIndex to) const;

    /// The least MTU on the way there and back.
    [[nodiscard]] uint32_t path_mtu(NodeIndex a, NodeIndex b) const;

    template <class Visitor>
    void for_each_port(NodeIndex node, Visitor visit) const {
        for (PortNumber number = 1; number <= graph()[node].port_count(); ++number) visit(port({node, number}));
    }

private:
    const Scenario& scenario_;
    Engine engine_;
    std::vector<std::unique_ptr<IbSwitch>> switches_;
    std::vector<std::unique_ptr<Adapter>> adapters_;
    std::unique_ptr<SubnetManager> manager_;
};

}  // namespace fabemu
