// Which link is to blame for packets that found no way.
#pragma once

#include "control/insight/causes.h"

namespace fabemu {

/// Whether a port's link was down at some time of an incident, or so shortly before that routes may have lacked it.
bool was_down_during(const Port& port, const Incident& incident);

/// The link whose loss left a switch without a way to `target`. Null if that has nothing to do with a link.
const Port* link_that_parted(Node& from, const Adapter& target, const Incident& incident);

/// Either end of a cable gives the same, and so do all the cables of a switch that has none left.
Cause dead_link_at(const Port& port);

}  // namespace fabemu
