// What a fabric manager's console shows.
#pragma once

#include "control/insight/json.h"
#include "dataplane/engine/units.h"

namespace fabemu {

class Fabric;

/// Of the ports that this process runs. Counters are those of the performance agents, since their last reset.
json::object view_health(const Fabric& fabric, Time zero);

/// The `managers` of a result. Times count from `zero`.
json::object managers_summary(const Fabric& fabric, Time zero);
json::object blank_managers_summary();

}  // namespace fabemu
