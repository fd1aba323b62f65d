// Something about a fabric that its user should know.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace fabemu {

struct Finding {
    enum class Kind : uint8_t {
        unreachable,
        credit_loop,
        credit_limited,
        starved_lane,
        short_headroom,
        deadlock,
        pause_storm,
        credit_stall,
        victim_flow,
        retry_exceeded,
        routing_fallback,
        partitioned,
        off_rail,
        missing_cable,  // this and the rest are in the order of CablingFault::Kind
        swapped_cables,
        misplaced_cable,
        extra_cable,
        slow_cable,
        unmatched_nodes,
    };

    /// By Kind.
    static constexpr std::array<std::string_view, 19> kKindNames{
        "unreachable",      "credit-loop", "credit-limited", "starved-lane",   "short-headroom",
        "deadlock",         "pause-storm", "credit-stall",   "victim-flow",    "retry-exceeded",
        "routing-fallback", "partitioned", "off-rail",       "missing-cable",  "swapped-cables",
        "misplaced-cable",  "extra-cable", "slow-cable",     "unmatched-nodes"};

    Kind kind;
    std::string message;
    std::vector<std::string> nodes;

    [[nodiscard]] std::string_view kind_name() const { return kKindNames.at(static_cast<size_t>(kind)); }
};

/// "a, b and 3 more".
std::string list_some(const std::vector<std::string>& names);

}  // namespace fabemu
