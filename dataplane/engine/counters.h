// Port counters, and the one list of reasons for which a packet is dropped.
#pragma once

#include <array>
#include <map>
#include <string_view>
#include <vector>

#include "dataplane/engine/units.h"

namespace fabemu {

enum class Drop : uint8_t {
    link_loss,
    port_not_active,
    buffer_overrun,
    no_route,
    route_reflects,
    sl_not_mapped,
    mtu_exceeded,
    hoq_lifetime,
    vl15_overflow,
    bad_smp,
    wrong_lid,
    wrong_gid,
    wrong_pkey,
    wrong_qkey,
    no_queue_pair,
    queue_pair_not_ready,
    wrong_peer,
    no_receive,
};

struct DropInfo {
    Drop reason;
    std::string_view name;
    std::string_view counter;  ///< the standard counter that it moves, if any
    std::string_view text;
};

inline constexpr std::array<DropInfo, 18> kDropReasons{{
    {Drop::link_loss, "link-loss", "", "lost on the cable"},
    {Drop::port_not_active, "port-not-active", "PortXmitDiscards", "the port has not been activated"},
    {Drop::buffer_overrun, "buffer-overrun", "ExcessiveBufferOverrunErrors", "sent without credit to a full buffer"},
    {Drop::no_route, "no-route", "PortRcvSwitchRelayErrors", "the forwarding table has no port for the LID"},
    {Drop::route_reflects, "route-reflects", "PortRcvSwitchRelayErrors", "routed out of the port that it came in on"},
    {Drop::sl_not_mapped, "sl-not-mapped", "PortXmitDiscards", "its SL maps to VL15, or to a VL that is not in use"},
    {Drop::mtu_exceeded, "mtu-exceeded", "PortXmitDiscards", "larger than the next link's MTU"},
    {Drop::hoq_lifetime, "hoq-lifetime", "PortXmitDiscards", "waited too long at the head of its queue"},
    {Drop::vl15_overflow, "vl15-overflow", "VL15Dropped", "the management queue was full"},
    {Drop::bad_smp, "bad-smp", "", "a malformed management packet, or one with an impossible path"},
    {Drop::wrong_lid, "wrong-lid", "PortRcvErrors", "addressed to another LID"},
    {Drop::wrong_gid, "wrong-gid", "", "addressed to another GID"},
    {Drop::wrong_pkey, "wrong-pkey", "PortRcvConstraintErrors", "from another partition"},
    {Drop::wrong_qkey, "wrong-qkey", "", "its Q_Key is not the queue pair's"},
    {Drop::no_queue_pair, "no-queue-pair", "", "no queue pair has that number and transport"},
    {Drop::queue_pair_not_ready, "queue-pair-not-ready", "", "the queue pair is in reset, init or error"},
    {Drop::wrong_peer, "wrong-peer", "", "the queue pair is connected to another port"},
    {Drop::no_receive, "no-receive", "", "a datagram found no receive posted"},
}};

constexpr const DropInfo& describe(Drop reason) {
    return kDropReasons.at(static_cast<size_t>(reason));
}

using DropCounts = std::map<Drop, uint64_t>;

struct NamedCounter {
    std::string_view name;
    uint64_t value;
};

struct PortCounters {
    // Data is counted in 4-byte words from the LRH to the ICRC. Flow-control packets are not in these four.
    uint64_t xmit_words = 0;
    uint64_t xmit_packets = 0;
    uint64_t rcv_words = 0;
    uint64_t rcv_packets = 0;
    uint64_t xmit_data_packets = 0;  ///< those that are neither acknowledgements nor management
    uint64_t xmit_flow_control = 0;
    DropCounts drops;

    /// The counters of the standard's PortCounters attribute, under their names there.
    [[nodiscard]] std::vector<NamedCounter> standard(uint64_t xmit_wait_ticks) const;
};

}  // namespace fabemu
