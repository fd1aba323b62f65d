// Finds buffers that wait for each other, from nothing but the switches' queues and their credits or pauses.
#pragma once

#include "control/insight/fabric_state.h"
#include "control/insight/finding_log.h"

namespace fabemu {

/// One for each circle of outputs that nothing but a timer can move again.
std::vector<Observation> find_deadlocks(const FabricState& fabric);

}  // namespace fabemu
