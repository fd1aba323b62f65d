// Hands events to nodes in order. It reads no clock: whoever drives it says how far to go.
#pragma once

#include <limits>
#include <map>
#include <vector>

#include "dataplane/engine/mail.h"
#include "dataplane/engine/wheel_scheduler.h"

namespace fabemu {

class Node;
class Port;

class alignas(64) Engine {
public:
    /// With others, it must be divided before it runs, and all run at once.
    explicit Engine(BufferPool& buffers, const Shard& shard = {})
        : buffers_(buffers), nodes_(shard.of_node.size()), shard_(shard), mail_(shard.count) {}

    /// It gets the next number that is this engine's.
    NodeId add(Node& node);

    [[nodiscard]] const Shard& shard() const { return shard_; }

    [[nodiscard]] Time now() const { return now_; }

    /// These two are of this engine alone.
    [[nodiscard]] Time next_event() const { return regions_.empty() ? events_.first_time() : standing().next_event(); }
    [[nodiscard]] Standing standing() const {
        if (!regions_.empty()) return standing_of_regions();
        return {{events_.first_time(), kNever}, last_work_, 0, packets_.in_use()};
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
    [[gnu::always_inline]] void schedule_upkeep(const Event& event) {
        WheelScheduler* queue = nodes_[raw(event.node())].queue;
        queue != nullptr ? queue->push(event) : post(event);
    }

    /// Runs the events up to and including `limit`, which then is the time. Stops early after `budget` of them.
    /// Returns how many ran.
    size_t run_until(Time limit, size_t budget = std::numeric_limits<size_t>::max());

    /// Runs all events of the next moment that has any. False if there is none.
    bool step();

    /// The same without the other shards, who must be unable to reach it by then. Returns the moment.
    Time step_alone();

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
        Node* node = nullptr;  // both null if it is another shard's
        WheelScheduler* queue = nullptr;
    };

    struct Region {
        uint8_t shift = 0;
        size_t last_count = 0;  // of the events in its last window
        std::vector<Node*> nodes;
        WheelScheduler events;
    };

    size_t run_queue(WheelScheduler& queue, Time limit, size_t budget);
    size_t run_regions(Time limit, size_t budget);
    size_t run_shift(uint8_t shift, Time end);
    [[nodiscard]] Standing standing_of_regions() const;
    [[nodiscard]] bool is_own(size_t node) const;
    void post(Event event);

    BufferPool& buffers_;
    PacketPool packets_;
    std::vector<Place> nodes_;
    Time now_{};
    Time last_work_{};
    bool running_ = false;
    WheelScheduler events_;
    std::deque<Region> regions_;  // of this shard, and at least one once it is divided
    Time across_{};
    Time window_{};
    std::multimap<Time, Port*> retraining_;
    Shard shard_;
    size_t added_ = 0;
    std::vector<uint8_t> shift_of_;  // by node
    Mail mail_;
};

}  // namespace fabemu
