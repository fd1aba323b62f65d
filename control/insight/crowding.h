// Full links, and why the flows on them are slower than their adapters.
#pragma once

#include "control/insight/backpressure.h"
#include "control/insight/directory.h"
#include "control/insight/finding_log.h"

namespace fabemu {

/// Hash collisions, slow links, slow receivers and plain congestion, in the window that began at the fabric time
/// `since`.
std::vector<Observation> find_crowding(const FabricState& fabric, const Backpressure& pressure,
                                       const FlowNamer& name_of, Time since);

}  // namespace fabemu
