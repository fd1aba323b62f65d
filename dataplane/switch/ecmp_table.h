// A router's table: for each station, the ports that are equally good ways to it.
#pragma once

#include <algorithm>
#include <vector>

#include "dataplane/wire/addressing.h"

namespace fabemu {

class EcmpTable {
public:
    using Group = uint32_t;

    /// Many stations share one group.
    Group group_of(const std::vector<PortNumber>& ports) {
        const auto found = std::find(groups_.rbegin(), groups_.rend(), ports);
        if (found != groups_.rend()) return static_cast<Group>(groups_.rend() - found - 1);
        groups_.push_back(ports);
        return static_cast<Group>(groups_.size() - 1);
    }

    void set(Station station, Group group) {
        if (raw(station) >= stations_.size()) stations_.resize(raw(station) + 1);
        stations_[raw(station)] = group;
    }

    [[nodiscard]] const std::vector<PortNumber>& lookup(Station station) const {
        return groups_[raw(station) < stations_.size() ? stations_[raw(station)] : 0];
    }

private:
    std::vector<std::vector<PortNumber>> groups_{1};  // the first has no ports
    std::vector<Group> stations_;
};

}  // namespace fabemu
