// Divides a fabric into regions that each fit the processor's cache, and shares them out among threads or processes.
#pragma once

#include "control/scenario/scenario.h"
#include "dataplane/engine/engine.h"

namespace fabemu {

/// Each switch with its adapters is a region, and odd and even tiers are the two shifts. Switches are in one region if
/// something joins them without a delay, as a capture or a fault that counts both directions does.
Engine::Division divide_by_switch(const Scenario& scenario);

/// The shard of each node: whole regions, of as few pods as may be, and an even share of every tier. The leaves of a
/// host with NVLink stay together, and the first shard has the managers and the captures.
std::vector<ShardIndex> share_out(const Scenario& scenario, ShardIndex count);

/// Each shard is one region.
Engine::Division divide_by_shard(const Scenario& scenario, const std::vector<ShardIndex>& shard_of);

}  // namespace fabemu
