// A router's table: for each station, the ports that are equally good ways to it.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "dataplane/wire/addressing.h"

namespace fabemu {

class EcmpTable {
public:
    using Group = uint32_t;

    /// The stations of one leaf are a subnet, which is all that the other routers know of them.
    struct Address {
        uint32_t subnet = 0;  ///< 0 for a station that is nowhere
        PortNumber port = 0;  ///< of its leaf
    };

    /// By station, and the same for all routers.
    using AddressPlan = std::shared_ptr<const std::vector<Address>>;

    EcmpTable() = default;
    EcmpTable(AddressPlan plan, uint32_t subnets) : plan_(std::move(plan)), addresses_(*plan_), routes_(subnets + 1) {}

    void route(uint32_t subnet, const std::vector<PortNumber>& ports) { routes_[subnet] = group_of(ports); }

    /// Makes a subnet the router's own.
    void attach(uint32_t subnet, PortNumber port) {
        own_subnet_ = subnet;
        own_routes_.resize(std::max<size_t>(own_routes_.size(), port + 1U));
        own_routes_[port] = group_of({port});
    }

    [[nodiscard]] const std::vector<PortNumber>& lookup(Station station) const {
        if (raw(station) >= addresses_.size()) return groups_.front();
        const Address& address = addresses_[raw(station)];
        return groups_[address.subnet == own_subnet_ ? own_routes_[address.port] : routes_[address.subnet]];
    }

private:
    Group group_of(const std::vector<PortNumber>& ports) {
        const auto found = std::find(groups_.rbegin(), groups_.rend(), ports);
        if (found != groups_.rend()) return static_cast<Group>(groups_.rend() - found - 1);
        groups_.push_back(ports);
        return static_cast<Group>(groups_.size() - 1);
    }

    AddressPlan plan_;
    std::span<const Address> addresses_;
    uint32_t own_subnet_ = UINT32_MAX;
    std::vector<Group> routes_;                       // by subnet
    std::vector<Group> own_routes_;                   // by port
    std::vector<std::vector<PortNumber>> groups_{1};  // the first has no ports
};

}  // namespace fabemu
