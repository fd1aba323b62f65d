// A rail-aligned Clos network for servers with several ports, in as many tiers as it takes.
#pragma once

#include "control/topology/graph.h"

namespace fabemu {

constexpr uint32_t kMostServerPorts = 64;
constexpr uint32_t kMostSpeedup = 8;

/// What is left at 0 follows from the rest.
struct ClusterShape {
    uint32_t servers = 0;
    uint32_t rails = 0;
    uint32_t radix = 0;
    uint32_t ports = 0;     ///< of a server; one for each rail
    uint32_t down = 0;      ///< of a leaf's ports; half
    uint32_t up = 0;        ///< as many as carry what `down` do
    uint32_t spine_up = 0;  ///< likewise, of a spine that has cores above it
    uint32_t pod = 0;       ///< servers; with three tiers, as many as two would carry
    uint32_t speedup = 0;   ///< how many times as fast as a server's the links between switches are; 1
};

/// With nothing left at 0 but `spine_up`, where there are no cores. Throws InputError if it cannot be built.
ClusterShape completed(ClusterShape shape);

/// Leaves are numbered by pod, then by rail. Throws InputError.
Graph build_cluster(const ClusterShape& shape, const LinkSpec& link);

}  // namespace fabemu
