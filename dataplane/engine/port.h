// One end of a cable: it puts packets on the wire one after another, and counts what passes.
#pragma once

#include <vector>

#include "dataplane/engine/counters.h"
#include "dataplane/engine/link_speed.h"
#include "dataplane/engine/node.h"
#include "dataplane/engine/port_settings.h"

namespace fabemu {

struct LinkSpec {
    LinkSpeed speed = LinkSpeed::at(Rate::from_gbps(400));
    Time delay = 100ns;
    uint32_t mtu = kMaxMtu;
};

/// Sees what a port sends, at the time when its first byte leaves.
class Tap {
public:
    virtual ~Tap() = default;
    virtual void on_packet(const Port& from, Time time, const Packet& packet) = 0;
    virtual void on_flow_control(const Port& from, Time time, const wire::FlowControl& packet) = 0;
};

/// Decides what one direction of a cable loses.
class LinkLoss {
public:
    virtual ~LinkLoss() = default;
    virtual bool loses(const Packet& packet) = 0;
    virtual bool loses(const wire::FlowControl& packet) = 0;
};

class Port {
public:
    Port(Node& node, PortNumber number, uint8_t vl_cap) : node_(node), number_(number), vl_cap_(vl_cap) {}
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    virtual ~Port() = default;

    static void connect(Port& a, Port& b, const LinkSpec& link);

    /// Brings a cabled port up to Init.
    void train();

    [[nodiscard]] Node& node() const { return node_; }
    [[nodiscard]] PortNumber number() const { return number_; }
    [[nodiscard]] uint8_t vl_cap() const { return vl_cap_; }
    [[nodiscard]] const LinkSpec& link() const { return link_; }

    /// The other end, for those who look at the fabric from outside. Null without a cable.
    [[nodiscard]] Port* peer() const { return peer_; }

    PortSettings& settings() { return settings_; }
    [[nodiscard]] const PortSettings& settings() const { return settings_; }
    [[nodiscard]] const PortCounters& counters() const { return counters_; }

    /// How long the port has had data but no credit for it, in ticks of one byte on one lane.
    [[nodiscard]] uint64_t xmit_wait() const;

    void count_drop(Drop reason) { ++counters_.drops[reason]; }

    void add_tap(Tap& tap) { taps_.push_back(&tap); }
    void remove_tap(Tap& tap) { std::erase(taps_, &tap); }
    void set_loss(LinkLoss* loss) { loss_ = loss; }

protected:
    /// These two queue behind what is on the wire already. They return false if the cable lost the packet.
    bool transmit(PacketPtr packet);
    bool transmit(const wire::FlowControl& packet);

    /// When the last byte that was handed over leaves.
    [[nodiscard]] Time wire_free_at() const { return free_at_; }

    void count_arrival(const Packet& packet) {
        ++counters_.rcv_packets;
        counters_.rcv_words += packet.frame_size / 4U;
    }

    void set_waiting(bool waiting) {
        if (waiting == (waiting_since_ != kNever)) return;
        if (!waiting) waited_ += node_.now() - waiting_since_;
        waiting_since_ = waiting ? node_.now() : kNever;
    }

    void schedule(Time time, EventKind kind) { node_.engine().schedule({time, node_.id(), kind, number_}); }

private:
    virtual void on_link_up() = 0;
    void attach(Port& peer, const LinkSpec& link);

    Node& node_;
    PortNumber number_;
    uint8_t vl_cap_;
    PortNumber peer_number_ = 0;
    bool peer_cuts_through_ = false;
    NodeId peer_node_{};
    Time flight_{};  // the cable's delay and the far node's latency
    Time free_at_{};
    Time waiting_since_ = kNever;
    Time waited_{};
    LinkLoss* loss_ = nullptr;
    std::vector<Tap*> taps_;
    LinkSpec link_;
    PortCounters counters_;
    PortSettings settings_;
    Port* peer_ = nullptr;
};

}  // namespace fabemu
