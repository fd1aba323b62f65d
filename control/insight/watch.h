// What has happened at every queue over a stretch of time. Each watcher has its own stretches, and none disturbs
// another.
#pragma once

#include "control/insight/directory.h"
#include "control/topology/graph.h"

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

class Watch;

/// A port has one peak for each lane, which this shares out among the watches.
class Observatory {
public:
    /// All three must outlive it.
    Observatory(const Graph& graph, const FabricState& fabric, const FlowNamer& name_of, Time zero);

    [[nodiscard]] const Graph& graph() const { return graph_; }
    [[nodiscard]] const FabricState& fabric() const { return fabric_; }
    [[nodiscard]] Directory directory() const { return {fabric_, name_of_}; }
    [[nodiscard]] Time zero() const { return zero_; }
    [[nodiscard]] Time now() const { return fabric_.now(); }

    [[nodiscard]] const std::vector<Port*>& ports() const { return ports_; }
    [[nodiscard]] EndIndex end_of(const Port& port) const { return ends_.at(&port); }
    [[nodiscard]] static uint64_t queued(const Port& port, Vl lane);

private:
    friend Watch;

    void share_out_peaks();

    const Graph& graph_;
    const FabricState& fabric_;
    const FlowNamer& name_of_;
    Time zero_;
    std::vector<Port*> ports_;
    std::unordered_map<const Port*, EndIndex> ends_;
    std::vector<Watch*> watches_;
};

class Watch {
public:
    explicit Watch(Observatory& observatory);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { std::erase(observatory_.watches_, this); }

    /// Since the last one, or since the watch was made.
    Frame take();

private:
    friend Observatory;

    struct LaneReading {
        uint64_t bytes = 0;
        Time held{};
        uint64_t peak = 0;
    };

    struct Reading {
        std::vector<LaneReading> lanes;
        Frame::Events totals;

        LaneReading& lane(Vl number);
    };

    void read_port(EndIndex end, Frame& frame);
    void read_flows(Frame& frame);

    Observatory& observatory_;
    Time last_{};
    std::vector<Reading> readings_;
    std::map<std::pair<NodeId, Qpn>, uint64_t> delivered_;
    bool has_readings_ = false;
};

}  // namespace fabemu
