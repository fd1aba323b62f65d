// Divides a large fabric into regions that each fit the processor's cache.
#pragma once

#include "control/scenario/scenario.h"
#include "dataplane/engine/engine.h"

namespace fabemu {

/// Each switch with its adapters is a region, and odd and even tiers are the two shifts. Empty if something in the
/// scenario joins two regions without a delay, as a capture or a fault that counts both directions does.
std::optional<Engine::Division> divide_by_switch(const Scenario& scenario);

}  // namespace fabemu
