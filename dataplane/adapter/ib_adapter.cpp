// The LRH and the GRH, and the way of an SMP through the adapter.
#include "dataplane/adapter/ib_adapter.h"

#include <cerrno>

#include "dataplane/engine/smp_routing.h"

namespace fabemu {
namespace {

/// Where packets go whose SL has no VL, to be made and dropped.
constexpr unsigned kUnmappedLane = 0;

}  // namespace

IbAdapter::IbAdapter(Engine& engine, NodeIdentity identity, const LaneBuffers& buffers,
                     const ControlTableSettings* congestion)
    : Adapter(engine, std::move(identity), false), link_(*this, 1, buffers), congestion_(congestion) {
    attach(link_);
}

void IbAdapter::handle(const Event& event) {
    switch (event.kind()) {
        case EventKind::flow_control: link_.on_flow_control(event.credits); break;
        case EventKind::arrival: on_arrival(PacketPtr(event.packet)); break;
        case EventKind::transmit_end: link_.on_transmit_end(); break;
        case EventKind::link_timer: link_.on_credit_refresh(); break;
        case EventKind::forward: break;  // only switches hold packets back
        case EventKind::timer:
            if (event.index() != kOfSubclass) {
                on_timer(event.index());
            } else if (manager_timer_.expired() && manager_ != nullptr) {
                manager_->on_timeout();
            }
            while (event.index() == kWake && !own_smps_.empty()) on_smp(PacketPtr(&own_smps_.pop()), 0);
            break;
    }
    serve(link_);
}

void IbAdapter::on_link_change(PortNumber number) {
    Adapter::on_link_change(number);
    if (manager_ != nullptr) manager_->on_subnet_change();
}

void IbAdapter::on_arrival(PacketPtr packet) {
    if (!link_.admit(*packet)) return;
    if (packet->is_management()) return on_smp(std::move(packet), link_.number());
    if (!drains_at_once()) return hold(std::move(packet));
    on_drained(*packet);
    deliver(*packet);
}

int IbAdapter::check_address(const ibv_ah_attr& address) const {
    const bool valid =
        address.port_num == 1 && address.sl < kServiceLevels && (address.is_global == 0 || address.grh.sgid_index == 0);
    return valid ? 0 : EINVAL;
}

ibv_ah_attr IbAdapter::sender_of(const wire::Headers& headers) const {
    ibv_ah_attr sender{};
    sender.dlid = raw(headers.lrh.slid);
    sender.sl = headers.lrh.sl;
    sender.port_num = 1;
    if (headers.grh) set_global_route(sender, headers.grh->source, 0, headers.grh->traffic_class >> 2, UINT8_MAX);
    return sender;
}

void IbAdapter::address(wire::Headers& headers, const ibv_ah_attr& to, Qpn /*source*/) const {
    headers.lrh = {Lid{to.dlid}, lid(), 0, to.sl};
    if (to.is_global != 0) headers.grh = {gid(), gid_of(to), to.grh.flow_label, to.grh.traffic_class, to.grh.hop_limit};
}

unsigned IbAdapter::lane_for(const ibv_ah_attr& destination) const {
    const PortSettings& settings = link_.settings();
    if (Lid{destination.dlid} == settings.lid && settings.state == PortState::active) return kLoopbackLane;
    const Vl vl = settings.sl_to_vl[destination.sl];
    return vl < settings.operational_vls ? vl : kUnmappedLane;
}

std::optional<Drop> IbAdapter::refuses_to_send(const Packet& packet) const {
    return link_.refuses(packet, link_.settings().sl_to_vl[packet.headers.lrh.sl]);
}

std::optional<Drop> IbAdapter::refuses_to_receive(const wire::Headers& headers) const {
    if (headers.lrh.dlid != lid()) return Drop::wrong_lid;
    if (headers.grh && headers.grh->destination != gid()) return Drop::wrong_gid;
    return std::nullopt;
}

std::unique_ptr<CongestionControl> IbAdapter::make_congestion_control() const {
    return congestion_ != nullptr ? std::make_unique<ControlTable>(*congestion_, link_.link().speed.rate, now())
                                  : nullptr;
}

// Every FECN gets its BECN.
std::optional<Adapter::Notification> IbAdapter::notification_for(const wire::Headers& marked) const {
    if (congestion_ == nullptr) return std::nullopt;
    Notification notification{{}, wire::kIbCnpOpcode, Time::zero()};
    notification.to.dlid = raw(marked.lrh.slid);
    notification.to.sl = marked.lrh.sl;
    return notification;
}

void IbAdapter::attach_manager(SmpClient* manager) {
    manager_ = manager;
    agent_.set_hosts_manager(manager != nullptr);
}

// Through an event, so that the answer to an SMP of no hops does not come before the call has returned.
void IbAdapter::send_smp(const wire::Mad& directed) {
    own_smps_.push(*make_smp_packet(engine(), directed).release());
    wake();
}

void IbAdapter::on_smp(PacketPtr smp, PortNumber arrival) {
    if (!is_smp(*smp)) return link_.count_drop(Drop::bad_smp);
    const bool directed = is_directed(*smp);
    if (!directed && smp->headers.lrh.dlid != lid()) return link_.count_drop(Drop::wrong_lid);
    if (!directed && method_of(*smp) == UMAD_METHOD_TRAP && manager_ != nullptr) return on_trap(std::move(smp));

    PortNumber output = directed ? advance_directed_route(smp->bytes(), arrival) : 0;
    if (output != 0 && arrival != 0) return link_.count_drop(Drop::bad_smp);  // an adapter forwards nothing
    if (output == 0 && !is_response(*smp)) {
        const auto before = std::pair(link_.settings().state, lid());
        agent_.answer(*smp, link_.number());
        if (std::pair(link_.settings().state, lid()) != before) announce_port_change();
        output = directed ? advance_directed_route(smp->bytes(), 0) : link_.number();
    }
    if (output == link_.number()) {
        link_.send_management(std::move(smp));
    } else if (output == 0 && manager_ != nullptr) {
        manager_->on_response(smp->bytes());
    } else {
        link_.count_drop(Drop::bad_smp);
    }
}

void IbAdapter::on_trap(PacketPtr trap) {
    wire::set(trap->bytes(), wire::smp::kMethod, UMAD_METHOD_TRAP_REPRESS);
    std::swap(trap->headers.lrh.dlid, trap->headers.lrh.slid);
    link_.send_management(std::move(trap));
    manager_->on_subnet_change();
}

}  // namespace fabemu
