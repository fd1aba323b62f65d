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
    std::string place;  ///< if that is not the port's way out
};

/// Empty for what is harmless, or only follows from something else.
std::optional<Cause> cause_of(const Incident& incident, const Port& port, const Directory& directory,
                              Connections& connections);

/// For a request that failed by itself, before anything was sent.
std::optional<Cause> local_cause_of(ibv_wc_status status, const Adapter& adapter);

}  // namespace fabemu
