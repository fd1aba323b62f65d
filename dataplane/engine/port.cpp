// Serialisation and propagation.
#include "dataplane/engine/port.h"

#include <stdexcept>

namespace fabemu {

void Port::connect(Port& a, Port& b, const LinkSpec& link) {
    if (link.delay <= Time::zero()) throw std::invalid_argument("a link's delay must be above zero");
    a.attach(b, link);
    b.attach(a, link);
}

void Port::train() {
    settings_.state = PortState::init;
    on_link_up();
}

void Port::attach(Port& peer, const LinkSpec& link) {
    link_ = link;
    peer_ = &peer;
    peer_node_ = peer.node_.id();
    peer_number_ = peer.number_;
    peer_cuts_through_ = peer.node_.cuts_through();
    flight_ = link.delay + peer.node_.latency();
}

uint64_t Port::xmit_wait() const {
    const Time waited = waited_ + (waiting_since_ == kNever ? Time::zero() : node_.now() - waiting_since_);
    return waited / link_.speed.rate.time_for(link_.speed.width->lanes);
}

bool Port::transmit(PacketPtr packet) {
    const Time start = std::max(node_.now(), free_at_);
    free_at_ = start + link_.speed.rate.time_for(packet->frame_size);
    ++counters_.xmit_packets;
    counters_.xmit_words += packet->frame_size / 4U;
    counters_.xmit_data_packets += packet->is_data() ? 1 : 0;
    for (Tap* tap : taps_) tap->on_packet(*this, start, *packet);
    if (loss_ != nullptr && loss_->loses(*packet)) {
        count_drop(Drop::link_loss);
        return false;
    }
    packet->tail_arrival = free_at_ + flight_;
    Event arrival((peer_cuts_through_ ? start : free_at_) + flight_, peer_node_, EventKind::arrival, peer_number_);
    arrival.packet = packet.release();
    node_.engine().schedule(arrival);
    return true;
}

bool Port::transmit(const wire::FlowControl& packet) {
    const Time start = std::max(node_.now(), free_at_);
    free_at_ = start + link_.speed.rate.time_for(wire::kFlowControlSize);
    ++counters_.xmit_flow_control;
    for (Tap* tap : taps_) tap->on_flow_control(*this, start, packet);
    if (loss_ != nullptr && loss_->loses(packet)) return false;
    // It takes the same pipeline as data, because its FCTBS must not overtake the blocks that it counts.
    Event arrival(free_at_ + flight_, peer_node_, EventKind::flow_control, peer_number_);
    arrival.credits = packet;
    node_.engine().schedule(arrival);
    return true;
}

}  // namespace fabemu
