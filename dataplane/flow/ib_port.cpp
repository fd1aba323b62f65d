// When credits are sent, and how they come back after a loss.
#include "dataplane/flow/ib_port.h"

#include "dataplane/wire/smp.h"

namespace fabemu {
namespace {

constexpr uint8_t kManagementQueueLength = 32;

// Hardware repeats its credits at least this often, in symbol times. A repeat changes nothing unless the cable has
// lost something, so only those are sent, and an idle fabric has no events.
constexpr uint32_t kRefreshSymbols = 65'536;

}  // namespace

IbPort::IbPort(Node& node, PortNumber number, const LaneBuffers& buffers)
    : Port(node, number, wire::port_info::vls_from_code(wire::port_info::vls_code(buffers.vls))),
      buffer_blocks_(static_cast<uint32_t>(buffers.each.count / wire::kBlockSize)) {}

void IbPort::on_link_up() {
    credits_due_ = static_cast<VlMask>(mask_of(vl_cap()) - 1);
    send_credits(true);
}

bool IbPort::admit(Packet& packet) {
    count_arrival(packet);
    const Vl vl = packet.headers.lrh.vl;
    packet.ingress = number();
    packet.ingress_vl = vl;
    if (vl == kManagementVl) return true;

    const bool fits = vl < vl_cap() && credits_[vl].admit(packet.blocks(), buffer_blocks_);
    const bool accepted = fits && settings().state >= PortState::armed;
    if (!accepted) count_drop(fits ? Drop::port_not_active : Drop::buffer_overrun);
    if (fits && !accepted) credits_[vl].release(packet.blocks());
    if (vl < vl_cap()) note_credits(vl);
    return accepted;
}

void IbPort::release(Vl vl, uint16_t blocks) {
    if (vl == kManagementVl) return;
    credits_[vl].release(blocks);
    note_credits(vl);
}

void IbPort::on_flow_control(const wire::FlowControl& packet) {
    if (packet.vl >= vl_cap()) return;
    credits_[packet.vl].update(packet);
    note_credits(packet.vl);
}

void IbPort::note_credits(Vl vl) {
    if (credits_[vl].has_news(buffer_blocks_)) credits_due_ |= mask_of(vl);
}

void IbPort::send_credits(bool initial) {
    for (unsigned rest = std::exchange(credits_due_, 0); rest != 0; rest &= rest - 1) {
        const auto vl = static_cast<Vl>(std::countr_zero(rest));
        wire::FlowControl packet = credits_[vl].advertise(vl, buffer_blocks_);
        packet.initial = initial;
        if (!transmit(packet)) note_loss(vl);
    }
}

void IbPort::note_loss(Vl vl) {
    if (out_of_step_ == 0) {
        const LinkSpeed& speed = link().speed;
        schedule(node().now() + speed.rate.time_for(speed.width->lanes) * kRefreshSymbols, EventKind::credit_refresh);
    }
    out_of_step_ |= mask_of(vl);
}

void IbPort::on_credit_refresh() {
    credits_due_ |= std::exchange(out_of_step_, 0);
}

void IbPort::discard(PacketPtr packet, Drop reason) {
    count_drop(reason);
    sending_ = true;
    schedule(node().now() + link().speed.rate.time_for(packet->frame_size), EventKind::transmit_end);
}

void IbPort::send_management(PacketPtr packet) {
    if (peer() == nullptr) return count_drop(Drop::port_not_active);
    if (management_count_ == kManagementQueueLength) return count_drop(Drop::vl15_overflow);
    ++management_count_;
    management_.push(*packet.release());
}

void IbPort::send_next_management() {
    --management_count_;
    transmit(PacketPtr(&management_.pop()));
    occupy_wire();
}

void IbPort::send_data(Vl vl, PacketPtr packet) {
    packet->headers.lrh.vl = vl;
    credits_[vl].spend(packet->blocks());
    arbiter_.charge(packet->frame_size);
    if (!transmit(std::move(packet))) note_loss(vl);
    occupy_wire();
}

void IbPort::occupy_wire() {
    sending_ = true;
    schedule(wire_free_at(), EventKind::transmit_end);
}

}  // namespace fabemu
