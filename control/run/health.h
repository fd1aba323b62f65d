// What a fabric manager's console shows.
#pragma once

#include "control/insight/json.h"
#include "dataplane/engine/units.h"

namespace fabemu {

class Fabric;

/// Of the ports that this process runs. Counters are those of the performance agents, since their last reset.
json::object view_health(const Fabric& fabric, Time zero);

}  // namespace fabemu
