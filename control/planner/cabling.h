// Comparing the cables of a fabric with those of its plan.
#pragma once

#include "control/topology/graph.h"

namespace fabemu {

struct CablingFault {
    enum class Kind : uint8_t {
        missing,
        swapped,    ///< two cables, each with one end where the other's should be
        misplaced,  ///< one end is right
        extra,
        slow,
        unmatched,  ///< nodes, whose cables are then all extra
    };

    Kind kind;
    std::string message;
    std::vector<std::string> nodes;
};

/// Nodes are matched by name, or by GUID where both graphs come from a real subnet. Port numbers count if both have
/// them.
std::vector<CablingFault> compare_cabling(const Graph& built, const Graph& plan);

}  // namespace fabemu
