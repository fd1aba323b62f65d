// The faults of a run: each waits, acts on the fabric for a time, and is over. They start and end only at barriers.
#pragma once

#include <list>

#include "control/insight/json.h"
#include "control/run/fabric.h"
#include "control/run/packet_fault.h"

namespace fabemu {

/// One fault, as results and `fault list` give it.
json::object fault_entry(const FaultSpec& spec, std::string_view state, uint64_t hits, Time at, Time until);

class Faults {
public:
    Faults(Fabric& fabric, uint64_t seed) : fabric_(fabric), seed_(seed) {}

    /// Its `at` counts from `origin`. Throws InputError if its name is taken.
    void add(FaultSpec spec, Time origin);

    /// Ends a fault and forgets it.
    void remove(const std::string& name);

    /// When `act` must be called next; kNever if nothing is left to change.
    [[nodiscard]] Time next_change() const { return std::min(next_change_, fabric_.next_duty()); }
    void act();

    /// An entry for each, with times from `zero`.
    [[nodiscard]] json::array describe(Time zero) const;

private:
    enum class State : uint8_t { waiting, active, over };

    struct Fault {
        FaultSpec spec;
        Time starts;
        Time ends;
        State state = State::waiting;
        bool cutting = false;
        Time next_flap = kNever;
        uint64_t struck = 0;  // flaps, or packets if it has a count
        uint64_t meter_at_start = 0;
        uint64_t final_hits = 0;
        std::deque<PacketFault> on_packets;  // for each of the spec's ports
        Misroute misroute;
    };

    void start(Fault& fault);
    void end(Fault& fault);
    void flap(Fault& fault);
    void set_cutting(Fault& fault, bool cutting);
    void apply_rate(const FaultSpec& changed);

    /// A count that goes up by one at each hit.
    [[nodiscard]] uint64_t meter(const Fault& fault) const;
    [[nodiscard]] uint64_t hits(const Fault& fault) const;
    [[nodiscard]] Time now() const { return fabric_.engine().now(); }

    Fabric& fabric_;
    uint64_t seed_;
    uint32_t streams_used_ = 0;
    Time next_change_ = kNever;
    std::list<Fault> faults_;
};

}  // namespace fabemu
