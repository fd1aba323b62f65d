// Finds buffers that wait for each other, from nothing but the switches' queues and credits.
#pragma once

#include "control/insight/finding.h"
#include "dataplane/switch/ib_switch.h"

namespace fabemu {

/// A finding for each circle of outputs that nothing but a timer can move again.
std::vector<Finding> find_deadlocks(const std::vector<std::unique_ptr<IbSwitch>>& switches);

}  // namespace fabemu
