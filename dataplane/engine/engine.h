// Hands events to nodes in order. It reads no clock: whoever drives it says how far to go.
#pragma once

#include <limits>
#include <map>
#include <vector>

#include "dataplane/engine/wheel_scheduler.h"

namespace fabemu {

class Node;
class Port;

class Engine {
public:
    explicit Engine(BufferPool& buffers) : buffers_(buffers) {}

    NodeId add(Node& node);

    [[nodiscard]] Time now() const { return now_; }
    [[nodiscard]] Time next_event() const {
        if (regions_.empty()) return events_.first_time();
        const std::array<Time, 2> first = first_times();
        return std::min(first[0], first[1]);
    }

    /// Regions run one after another, each as far as nothing from the others can reach it. Every node still gets the
    /// same events in the same order. They take turns in two shifts, which doubles how far that is.
    struct Division {
        std::vector<uint32_t> region_of;  ///< by node
        std::vector<uint8_t> shifts;      ///< by region: 0 or 1
        Time across{};                    ///< the least delay between regions of different shifts
        Time within{};                    ///< and of the same
    };

    /// Between two runs. From then on a run may go beyond its budget.
    void divide(const Division& division);

    [[gnu::always_inline]] void schedule(const Event& event) {
        last_work_ = std::max(last_work_, event.time);
        schedule_upkeep(event);
    }

    /// For what repeats for ever in a fabric where nothing moves, as pauses do.
    [[gnu::always_inline]] void schedule_upkeep(const Event& event) { nodes_[raw(event.node())].queue->push(event); }

    /// The time of the last event, past or future, that is not upkeep.
    [[nodiscard]] Time last_work() const { return last_work_; }

    /// Runs the events up to and including `limit`, which then is the time. Stops early after `budget` of them.
    /// Returns how many ran.
    size_t run_until(Time limit, size_t budget = std::numeric_limits<size_t>::max());

    /// Runs all events of the next moment that has any. False if there is none.
    bool step();

    /// False between two runs, which is when the fabric may be changed from outside.
    [[nodiscard]] bool running() const { return running_; }

    /// The ports whose links a manager has told to train anew, and when. That takes both ends of a cable, so it is left
    /// to whoever drives the engine.
    std::multimap<Time, Port*>& retraining() { return retraining_; }
    [[nodiscard]] const std::multimap<Time, Port*>& retraining() const { return retraining_; }

    /// With a payload of its own.
    PacketPtr copy(const Packet& packet);

    PacketPool& packets() { return packets_; }
    [[nodiscard]] const PacketPool& packets() const { return packets_; }
    BufferPool& buffers() { return buffers_; }

private:
    struct Place {
        Node* node;
        WheelScheduler* queue;
    };

    struct Region {
        uint8_t shift = 0;
        size_t last_count = 0;  // of the events in its last window
        std::vector<Node*> nodes;
        WheelScheduler events;
    };

    size_t run_queue(WheelScheduler& queue, Time limit, size_t budget);
    size_t run_regions(Time limit, size_t budget);

    /// Of each shift.
    [[nodiscard]] std::array<Time, 2> first_times() const;

    BufferPool& buffers_;
    PacketPool packets_;
    std::vector<Place> nodes_;
    Time now_{};
    Time last_work_{};
    bool running_ = false;
    WheelScheduler events_;
    std::vector<Region> regions_;
    Time across_{};
    Time window_{};
    std::multimap<Time, Port*> retraining_;
};

}  // namespace fabemu
