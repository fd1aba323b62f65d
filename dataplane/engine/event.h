// Events, and the one order in which they happen.
#pragma once

#include "dataplane/engine/packet.h"

namespace fabemu {

enum class NodeId : uint32_t {};

/// In the order in which simultaneous events reach a node: a port that falls free sees all that has arrived.
enum class EventKind : uint8_t { flow_control, arrival, forward, transmit_end, credit_refresh, timer };

struct Event {
    Time time;
    uint64_t target;  ///< node, kind, and port or timer
    union {
        Packet* packet;
        wire::FlowControl credits;
    };

    Event(Time at, NodeId node, EventKind kind, uint32_t index)
        : time(at), target(uint64_t{raw(node)} << 40 | uint64_t{raw(kind)} << 32 | index), packet(nullptr) {}

    [[nodiscard]] NodeId node() const { return static_cast<NodeId>(target >> 40); }
    [[nodiscard]] EventKind kind() const { return static_cast<EventKind>(target >> 32 & 0xFF); }
    [[nodiscard]] uint32_t index() const { return static_cast<uint32_t>(target); }

    /// Never depends on which was scheduled first, so any scheduler, and any division into threads, gives one result.
    [[nodiscard]] bool before(const Event& other) const { return key() < other.key(); }

private:
    [[nodiscard]] __uint128_t key() const { return static_cast<__uint128_t>(time.count()) << 64 | target; }
};

}  // namespace fabemu
