// The multicast groups of a subnet: their LIDs, their properties and their members.
#pragma once

#include <set>

#include "control/routing/multicast_trees.h"
#include "control/sm/subnet_map.h"

namespace fabemu {

class MulticastGroups {
public:
    struct Group {
        wire::MemberRecord record;
        std::map<Guid, uint8_t> members;  ///< their join states

        [[nodiscard]] MulticastTrees::Role role_of(Guid port) const;
    };

    explicit MulticastGroups(const SubnetMap& map) : map_(map) {}

    // These return a UMAD_SA_STATUS and, on success, turn the request into the answer.
    uint8_t join(wire::MemberRecord& record, uint64_t components);
    uint8_t leave(wire::MemberRecord& record);

    [[nodiscard]] const std::map<Lid, Group>& all() const { return groups_; }

    /// The LIDs whose members have changed since they were last taken, with those of groups that have gone.
    [[nodiscard]] bool have_changed() const { return !changed_.empty(); }
    std::set<Lid> take_changed() { return std::exchange(changed_, {}); }

private:
    uint8_t create(const wire::MemberRecord& wanted, uint64_t components);

    const SubnetMap& map_;
    std::map<Lid, Group> groups_;
    std::map<Gid, Lid> lids_;
    std::set<Lid> changed_;
};

}  // namespace fabemu
