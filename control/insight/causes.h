// What an incident means, and what to do about it.
#pragma once

#include "control/insight/connections.h"

namespace fabemu {

struct Cause {
    Finding::Kind kind;
    const Port* port;
    std::string what;  ///< a clause, which may follow a time
    std::string remedy;
    /// Programs that end or start cause these in passing, so they count only once a sender has waited in vain.
    bool needs_symptom = false;
};

/// Empty for what is harmless, or only follows from something else.
std::optional<Cause> cause_of(const Incident& incident, const Port& port, const Directory& directory,
                              Connections& connections);

/// A port of a cable that is down or has been. Either end gives the same.
Cause dead_link_at(const Port& port);

/// For a request that failed by itself, before anything was sent.
std::optional<Cause> local_cause_of(ibv_wc_status status, const Adapter& adapter);

}  // namespace fabemu
