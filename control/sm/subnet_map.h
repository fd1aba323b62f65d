// What the manager knows after a sweep, and the administrator answers from: the nodes, their LIDs and the routes.
#pragma once

#include "control/sm/discovery.h"
#include "control/sm/subnet_policy.h"

namespace fabemu {

/// About a second, for `timeout_from_code`. It is also the lifetime of a packet on any path.
constexpr uint8_t kSubnetTimeout = 18;

struct SubnetMap : Subnet {
    Routes routes;
    std::unordered_map<Guid, Lid> lids;            ///< a node keeps its first LID however long it is away
    std::vector<std::optional<NodeIndex>> by_lid;  ///< empty if there are no routes
    std::vector<PkeyTable> pkeys;                  ///< by node index

    /// A node that has a LID from an earlier manager keeps it if it can, and so do its connections. Throws InputError.
    void assign_lids(uint8_t lmc);

    [[nodiscard]] Lid lid_of(NodeIndex node) const { return lids.at(graph[node].guid); }
    [[nodiscard]] Gid gid_of(NodeIndex node) const { return make_gid(kLinkLocalPrefix, graph[node].guid); }

    // Empty unless the last sweep found the node.
    [[nodiscard]] std::optional<NodeIndex> find(Lid lid) const;
    [[nodiscard]] std::optional<NodeIndex> find(const Gid& gid) const;

    /// With the least MTU and rate on the routes there and back. Empty if either is missing.
    [[nodiscard]] std::optional<wire::PathProperties> path(Lid from, Lid to) const;

    /// With the least MTU and rate of any link.
    [[nodiscard]] wire::PathProperties narrowest() const;

private:
    std::vector<bool> taken_;  // by LID
};

}  // namespace fabemu
