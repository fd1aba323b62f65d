// Two hosts on a switch, for the targets that need a fabric.
#pragma once

#include <csignal>

#include "tests/fuzz/fuzz.h"
#include "tests/support/scenarios.h"

namespace fabemu::fuzz {

/// Short enough for the next step to find work in flight, or long enough for timers, and never without end.
inline void pass_time(Run& run, Input& input) {
    constexpr size_t kMostEvents = 2000;
    run.advance(run.now() + input.one_of<Time>({20us, 300ns, 1ms, 0ns, 10s}), kMostEvents);
}

struct SmallLab {
    explicit SmallLab(bool is_ethernet)
        : scenario(test::scenario_of("star:hosts=2", {is_ethernet ? "mode=roce" : "mode=ib"})),
          run(scenario, buffers, {.ends = false}) {
        std::signal(SIGPIPE, SIG_IGN);  // as in a lab
    }

    Adapter& adapter(size_t host) { return run.fabric().adapter(scenario.graph.adapters()[host]); }

    Scenario scenario;
    HeapBufferPool buffers;
    Run run;
};

}  // namespace fabemu::fuzz
