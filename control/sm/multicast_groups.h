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
        bool permanent = false;

        [[nodiscard]] MulticastTrees::Role role_of(Guid port) const;
    };

    /// With the groups of the policy's partitions.
    MulticastGroups(const SubnetMap& map, const SubnetPolicy& policy);

    // These return a UMAD_SA_STATUS and, on success, turn the request into the answer.
    uint8_t join(wire::MemberRecord& record, uint64_t components, const PkeyTable& pkeys);
    uint8_t leave(wire::MemberRecord& record);

    [[nodiscard]] const std::map<Lid, Group>& all() const { return groups_; }

    [[nodiscard]] bool have_changed() const { return !changed_.empty(); }

    /// The LIDs whose members have changed since they were last taken, with those of groups that have gone.
    std::set<Lid> take_changed() { return std::exchange(changed_, {}); }

private:
    uint8_t create(const wire::MemberRecord& wanted, uint64_t components);
    Group* add(wire::MemberRecord record);

    const SubnetMap& map_;
    std::map<Lid, Group> groups_;
    std::map<Gid, Lid> lids_;
    std::set<Lid> changed_;
};

/// Whether a group has the partition, MTU, rate and lifetime that a request asks for.
bool satisfies(const wire::MemberRecord& group, const wire::MemberRecord& wanted, uint64_t components);

}  // namespace fabemu
