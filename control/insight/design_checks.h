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

/// "a, b and 3 more".
std::string list_names(const Graph& graph, const std::vector<NodeIndex>& nodes);

}  // namespace fabemu
