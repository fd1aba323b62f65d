// Events, and the one order in which they happen.
#pragma once

#include "dataplane/engine/packet.h"
#include "dataplane/wire/ethernet.h"

namespace fabemu {

enum class NodeId : uint32_t {};

/// In the order in which simultaneous events reach a node. Packets that follow each other without a gap find their
/// output free.
enum class EventKind : uint8_t { flow_control, transmit_end, arrival, forward, link_timer, timer };

struct Event {
    Time time{};
    uint64_t target = 0;  ///< node, kind, and port or timer
    union {
        Packet* packet;
        wire::FlowControl credits;
        wire::Pause pause;
    };

    Event() : packet(nullptr) {}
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
