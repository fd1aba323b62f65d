// Which outputs flow control has held back over a window of time, and what each of them was waiting for in the end.
#pragma once

#include <map>

#include "control/insight/fabric_state.h"

namespace fabemu {

class Backpressure {
public:
    /// A lane that has data and may not send it for this share of a window counts as held back.
    static constexpr double kHeldShare = 0.25;

    /// Where a chain of full buffers ends: at a link that is full, or at one whose adapter does not take what comes.
    struct Root {
        Output output;
        bool is_receiver = false;
    };

    explicit Backpressure(const FabricState& fabric) : fabric_(fabric) {}

    /// Closes a window of this length, which must be above zero.
    void measure(Time window);

    // Of the last window.

    /// Each with the share of the time.
    [[nodiscard]] const std::map<Output, double>& held() const { return held_; }
    [[nodiscard]] double busy_share(const Port& port) const { return reading_of(port).busy; }

    /// None if the chain runs in a circle, or ends without a backlog as on a cable that is too long for its credits.
    [[nodiscard]] std::optional<Root> root_of(Output held) const;

private:
    struct Reading {
        uint64_t wire_bytes = 0;
        double busy = 0;
    };

    [[nodiscard]] const Reading& reading_of(const Port& port) const {
        return readings_[raw(port.node().id())][port.number()];
    }
    void find_causes(Switch& node);

    const FabricState& fabric_;
    std::vector<std::vector<Reading>> readings_;  // by node and port
    std::map<Output, Time> held_before_;
    std::map<Output, double> held_;
    std::map<Output, Output> causes_;  // where most of what fills the buffer beyond a held output is waiting
};

}  // namespace fabemu
