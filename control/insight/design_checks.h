// What can be said about a scenario without running it.
#pragma once

#include "control/insight/finding.h"
#include "control/scenario/scenario.h"

namespace fabemu {

struct DesignReport {
    std::optional<RoutingEngine> routing;  ///< none without a manager, or if the fabric is in pieces
    std::vector<Finding> findings;
};

/// Throws InputError if the routing engine does not fit.
DesignReport check_design(const Scenario& scenario);

/// The nodes that no cables lead to, or that the subnet manager cannot reach.
std::optional<Finding> find_unreachable(const Scenario& scenario);

}  // namespace fabemu
