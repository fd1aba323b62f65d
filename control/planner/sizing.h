// From what a cluster needs to the shape of its fabric.
#pragma once

#include "control/topology/cluster.h"

namespace fabemu {

struct ClusterNeeds {
    ClusterShape shape;             ///< without its counts of uplinks and downlinks
    double oversubscription = 1;    ///< at least 1
    std::optional<bool> at_spines;  ///< by default if two tiers do not suffice
};

// These throw InputError.
ClusterShape size_cluster(const ClusterNeeds& needs);

/// "2:1", or the other way round.
double parse_oversubscription(std::string_view text);

/// The generator that builds it.
std::string generator_for(const ClusterShape& shape);

}  // namespace fabemu
