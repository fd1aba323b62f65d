// What has happened at every queue and to every flow over one stretch of time.
#pragma once

#include "control/insight/finding.h"
#include "dataplane/wire/identifiers.h"

namespace fabemu {

/// A port that has a cable: twice its link's place in the graph, and 1 more for the link's second end.
using EndIndex = uint32_t;

struct Frame {
    static constexpr size_t kMostFlows = 256;

    struct Queue {
        EndIndex end = 0;
        Vl lane = 0;
        uint64_t bytes = 0;  ///< of the wire
        Time busy{};
        Time held{};
        uint64_t queued = 0;  ///< at the frame's end
        uint64_t peak = 0;
    };

    struct Events {
        EndIndex end = 0;
        uint64_t drops = 0;
        uint64_t marks = 0;
        uint64_t pauses = 0;  ///< frames sent
    };

    struct Flow {
        FlowId id;
        uint64_t bytes = 0;  ///< delivered, or sent if the far end is out of sight
        std::vector<EndIndex> path;
    };

    /// Makes one frame of this and the next.
    void absorb(const Frame& next);

    /// Of the frame's time, at most 1.
    [[nodiscard]] double share(Time part) const;
    [[nodiscard]] double gbps(uint64_t bytes) const;

    // From time zero. What was idle is left out of the lists.
    Time from{};
    Time to{};
    std::vector<Queue> queues;
    std::vector<Events> events;
    std::vector<EndIndex> down;
    std::vector<Flow> flows;
    size_t flow_count = 0;
};

}  // namespace fabemu
