// Delivery to queue pairs, and round robin among them within each VL.
#include "dataplane/adapter/adapter.h"

#include "dataplane/adapter/datagram_queue_pair.h"
#include "dataplane/adapter/reliable_queue_pair.h"
#include "dataplane/engine/smp_routing.h"

namespace fabemu {
namespace {

constexpr uint32_t kFirstQpn = 0x10;
constexpr uint32_t kMulticastQpn = 0xFF'FFFF;

}  // namespace

std::vector<NamedCounter> TransportCounters::named() const {
    return {{"duplicate_request", duplicate_request},
            {"implied_nak_seq_err", implied_nak_seq_err},
            {"local_ack_timeout_err", local_ack_timeout_err},
            {"out_of_buffer", out_of_buffer},
            {"out_of_sequence", out_of_sequence},
            {"packet_seq_err", packet_seq_err},
            {"rnr_nak_retry_err", rnr_nak_retry_err},
            {"retransmits", retransmits}};
}

/// The prepared packets, as the port sees them.
class Adapter::Lanes {
public:
    explicit Lanes(Adapter& owner) : owner_(owner) {}

    [[nodiscard]] VlMask waiting() const {
        return owner_.prepared_lanes_ & static_cast<VlMask>(~mask_of(kLoopbackLane));
    }
    [[nodiscard]] const Packet& head(Vl vl) const { return *owner_.lanes_[vl].next; }

    PacketPtr take(Vl vl) {
        owner_.prepared_lanes_ &= static_cast<VlMask>(~mask_of(vl));
        return std::move(owner_.lanes_[vl].next);
    }

private:
    Adapter& owner_;
};

Adapter::Adapter(Engine& engine, NodeIdentity identity, const LaneBuffers& buffers)
    : Node(engine, std::move(identity)), port_(*this, 1, buffers) {}

QueuePair* Adapter::create_queue_pair(wire::Service service, const ProtectionDomain& domain, QueuePairOwner& owner) {
    if (queue_pairs_.size() == kMaxQueuePairs) return nullptr;
    // Numbers come round again as late as possible, so that stray packets find nobody.
    do {
        const uint32_t next = raw(last_qpn_) + 1;
        last_qpn_ = Qpn{next >= kFirstQpn && next < kMulticastQpn ? next : kFirstQpn};
    } while (queue_pairs_.contains(last_qpn_));

    const QueuePair::Parts parts{*this, last_qpn_, domain, owner};
    std::unique_ptr<QueuePair>& slot = queue_pairs_[last_qpn_];
    if (service == wire::Service::rc) {
        slot = std::make_unique<ReliableQueuePair>(parts);
    } else {
        slot = std::make_unique<DatagramQueuePair>(parts);
    }
    return slot.get();
}

void Adapter::handle(const Event& event) {
    switch (event.kind()) {
        case EventKind::flow_control: port_.on_flow_control(event.credits); break;
        case EventKind::arrival: on_arrival(PacketPtr(event.packet)); break;
        case EventKind::transmit_end: port_.on_transmit_end(); break;
        case EventKind::credit_refresh: port_.on_credit_refresh(); break;
        case EventKind::timer: on_timer(event.index()); break;
        case EventKind::forward: break;  // only switches hold packets back
    }
    serve();
}

void Adapter::on_arrival(PacketPtr packet) {
    if (!port_.admit(*packet)) return;
    if (packet->is_management()) return on_smp(std::move(packet), port_.number());
    port_.release(packet->ingress_vl, packet->blocks());  // the host takes data as fast as it comes
    if (const auto reason = deliver(*packet)) port_.count_drop(*reason);
}

std::optional<Drop> Adapter::deliver(Packet& packet) {
    const wire::Headers& headers = packet.headers;
    if (headers.lrh.dlid != lid()) return Drop::wrong_lid;
    if (headers.grh && headers.grh->destination != gid()) return Drop::wrong_gid;
    if ((headers.bth.pkey | 0x8000) != kDefaultPkey) return Drop::wrong_pkey;  // the top bit is membership
    const auto found = queue_pairs_.find(headers.bth.destination);
    if (found == queue_pairs_.end() || found->second->service() != wire::service_of(headers.bth.opcode)) {
        return Drop::no_queue_pair;
    }
    return found->second->receives() ? found->second->receive(packet) : Drop::queue_pair_not_ready;
}

void Adapter::on_timer(uint32_t id) {
    if (id == kWake) {
        if (!wake_timer_.expired()) return;
        while (!own_smps_.empty()) on_smp(PacketPtr(&own_smps_.pop()), 0);
    } else if (id == kManager) {
        if (manager_timer_.expired() && manager_ != nullptr) manager_->on_timeout();
    } else if (id == kLoopback) {
        if (!loopback_timer_.expired()) return;
        if (const auto reason = deliver(*Lanes(*this).take(kLoopbackLane))) port_.count_drop(*reason);
    } else if (const auto found = queue_pairs_.find(Qpn{id >> 2}); found != queue_pairs_.end()) {
        found->second->on_timer(static_cast<QpTimer>(id & 3));
    }
}

void Adapter::attach_manager(SmpClient* manager) {
    manager_ = manager;
    agent_.set_hosts_manager(manager != nullptr);
}

// Through an event, so that the answer to an SMP of no hops does not come before the call has returned.
void Adapter::send_smp(const wire::Mad& directed) {
    own_smps_.push(*make_smp_packet(engine(), directed).release());
    wake();
}

void Adapter::on_smp(PacketPtr smp, PortNumber arrival) {
    if (!is_smp(*smp)) return port_.count_drop(Drop::bad_smp);
    const bool directed = is_directed(*smp);
    if (!directed && smp->headers.lrh.dlid != lid()) return port_.count_drop(Drop::wrong_lid);

    PortNumber output = directed ? advance_directed_route(smp->bytes(), arrival) : 0;
    if (output != 0 && arrival != 0) return port_.count_drop(Drop::bad_smp);  // an adapter forwards nothing
    if (output == 0 && !is_response(*smp)) {
        agent_.answer(*smp, port_.number());
        output = directed ? advance_directed_route(smp->bytes(), 0) : port_.number();
    }
    if (output == port_.number()) {
        port_.send_management(std::move(smp));
    } else if (output == 0 && manager_ != nullptr) {
        manager_->on_response(smp->bytes());
    } else {
        port_.count_drop(Drop::bad_smp);
    }
}

unsigned Adapter::lane_for(const ibv_ah_attr& destination) const {
    if (Lid{destination.dlid} == lid() && port_.settings().state == PortState::active) return kLoopbackLane;
    const Vl vl = port_.settings().sl_to_vl[destination.sl];
    return vl < port_.settings().operational_vls ? vl : kUnmappedLane;
}

void Adapter::schedule(Sender& sender) {
    if (sender.waiting_in_ != nullptr) return;
    const ibv_ah_attr* destination = sender.destination();
    if (destination == nullptr) return;
    const unsigned index = lane_for(*destination);
    sender.waiting_in_ = sender.acknowledges_next() ? &lanes_[index].acknowledging : &lanes_[index].sending;
    sender.waiting_in_->push(sender);
    busy_lanes_ |= mask_of(static_cast<Vl>(index));
}

void Adapter::unschedule(Sender& sender) {
    if (sender.waiting_in_ != nullptr) std::exchange(sender.waiting_in_, nullptr)->remove(sender);
}

void Adapter::adopt(const ibv_ah_attr& destination, PacketPtr packet) {
    const unsigned index = lane_for(destination);
    lanes_[index].adopted.push(*packet.release());
    busy_lanes_ |= mask_of(static_cast<Vl>(index));
    wake();
}

void Adapter::prepare(unsigned index) {
    Lane& lane = lanes_[index];
    const VlMask bit = mask_of(static_cast<Vl>(index));
    if (!lane.adopted.empty()) lane.next.reset(&lane.adopted.pop());
    while (!lane.next && !lane.idle()) {
        Sender& sender = lane.acknowledging.empty() ? lane.sending.pop() : lane.acknowledging.pop();
        sender.waiting_in_ = nullptr;
        const ibv_ah_attr* destination = sender.destination();
        if (destination != nullptr && lane_for(*destination) == index) lane.next = sender.next_packet();
        schedule(sender);
    }
    if (lane.idle()) busy_lanes_ &= static_cast<VlMask>(~bit);
    if (!lane.next) return;

    if (index == kLoopbackLane) {
        loopback_timer_.set(now() + port_.link().speed.rate.time_for(lane.next->frame_size));
    } else if (const auto reason = port_.refuses(*lane.next, port_.settings().sl_to_vl[lane.next->headers.lrh.sl])) {
        return port_.discard(std::move(lane.next), *reason);
    }
    prepared_lanes_ |= bit;
}

void Adapter::serve() {
    for (;;) {
        // Packets for the wire are made only once it is free, so that the latest acknowledgement goes first.
        const unsigned wanted = busy_lanes_ & ~prepared_lanes_ & (port_.sending() ? mask_of(kLoopbackLane) : ~0U);
        if (wanted == 0) break;
        prepare(std::countr_zero(wanted));
    }
    port_.serve(Lanes(*this));
}

}  // namespace fabemu
