// An InfiniBand switch: input-buffered, cut-through, forwarding by LID.
#pragma once

#include <memory>
#include <vector>

#include "dataplane/engine/management_agent.h"
#include "dataplane/flow/ib_port.h"
#include "dataplane/switch/output_queues.h"

namespace fabemu {

class IbSwitch final : public Node {
public:
    IbSwitch(Engine& engine, NodeIdentity identity, PortNumber ports, Time latency, const LaneBuffers& buffers);

    [[nodiscard]] PortNumber port_count() const override { return static_cast<PortNumber>(ports_.size() - 1); }
    IbPort& port(PortNumber number) override { return *ports_[number]; }
    [[nodiscard]] const IbPort& port(PortNumber number) const { return *ports_[number]; }
    [[nodiscard]] bool cuts_through() const override { return true; }
    [[nodiscard]] Time latency() const override { return latency_; }
    void handle(const Event& event) override;

    [[nodiscard]] const ForwardingTable& table() const { return table_; }
    [[nodiscard]] const OutputQueues& queues() const { return queues_; }

private:
    /// The room in an input buffer that a packet holds until its tail has left.
    struct Occupancy {
        PortNumber input = 0;
        Vl vl = 0;
        uint16_t blocks = 0;

        static Occupancy of(const Packet& packet) { return {packet.ingress, packet.ingress_vl, packet.blocks()}; }
    };
    class Lanes;

    void on_arrival(PortNumber input, PacketPtr packet);
    void forward(PacketPtr packet);
    void forward_later(PacketPtr packet, Time when);
    void forward_management(PacketPtr packet);
    void discard(PacketPtr packet, PortNumber counted_at, Drop reason);
    void release(Occupancy held);
    void serve(PortNumber number);
    void expire_heads();
    [[nodiscard]] Time lifetime_ends(PortNumber output, Vl vl) const;

    Time latency_;
    std::vector<std::unique_ptr<IbPort>> ports_;
    std::vector<Occupancy> leaving_;  // by output
    ForwardingTable table_;
    OutputQueues queues_;
    ManagementAgent agent_{*this, &table_};
    Timer lifetime_timer_{*this, 0};
};

}  // namespace fabemu
