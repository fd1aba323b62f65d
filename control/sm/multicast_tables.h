// Brings the switches' multicast forwarding tables in line with the groups, by SMPs for the blocks that differ.
#pragma once

#include "control/sm/multicast_groups.h"

namespace fabemu {

class MulticastTables {
public:
    MulticastTables(const SubnetMap& map, MulticastGroups& groups, SmpWindow& window)
        : map_(map), groups_(groups), window_(window) {}

    /// The map is new, and any switch may have lost its table.
    void start_afresh();

    /// Works out the trees of the groups that have changed.
    void plan();

    /// Another manager has written to the tables, so the blocks of each group are written whole on every switch.
    void inherit() { inherits_ = true; }

    // Old and new branches together could make a loop, so every switch is pruned before any is grafted.
    void prune(NodeIndex node);
    void graft(NodeIndex node);

    void for_each_block(Guid at, const std::function<void(uint32_t modifier, const wire::smp::Data&)>& visit) const;

private:
    struct Block {
        wire::smp::Data wanted{};
        wire::smp::Data held{};  // every port that the switch may have set
        bool known = false;      // that it has exactly those
    };
    using Blocks = std::map<uint32_t, Block>;  // by modifier

    void want(NodeIndex node, Lid lid, const PortSet& ports);
    void write(NodeIndex node, uint32_t modifier, Block& block, const wire::smp::Data& data);

    const SubnetMap& map_;
    MulticastGroups& groups_;
    SmpWindow& window_;
    std::optional<MulticastTrees> trees_;
    std::map<Guid, Blocks> switches_;
    bool afresh_ = false;
    bool inherits_ = false;
};

}  // namespace fabemu
