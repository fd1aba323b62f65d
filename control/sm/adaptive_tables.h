// Brings the switches' tables for adaptive routing and for stepping up lanes in line with the routes.
#pragma once

#include "control/sm/subnet_map.h"

namespace fabemu {

class AdaptiveTables {
public:
    AdaptiveTables(const SubnetMap& map, SmpWindow& window) : map_(map), window_(window) {}

    /// Only the blocks that differ, unless `all`.
    void write(NodeIndex node, bool all);

private:
    using Blocks = std::map<std::pair<uint16_t, uint32_t>, wire::smp::Data>;  // by attribute and modifier

    [[nodiscard]] Blocks wanted_at(NodeIndex node) const;

    const SubnetMap& map_;
    SmpWindow& window_;
    std::unordered_map<Guid, Blocks> held_;
};

}  // namespace fabemu
