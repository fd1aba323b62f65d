// A packet's way through the switch.
#include "dataplane/switch/ib_switch.h"

#include "dataplane/engine/smp_routing.h"

namespace fabemu {

/// One output's queues, as its port sees them.
class IbSwitch::Lanes {
public:
    Lanes(IbSwitch& owner, PortNumber output) : owner_(owner), output_(output) {}

    [[nodiscard]] VlMask waiting() const { return owner_.queues_.waiting(output_); }
    [[nodiscard]] const Packet& head(Vl vl) const { return owner_.queues_.head(output_, vl); }

    PacketPtr take(Vl vl) {
        PacketPtr packet = owner_.queues_.pop(output_, vl, owner_.now());
        owner_.leaving_[output_] = Occupancy::of(*packet);
        return packet;
    }

private:
    IbSwitch& owner_;
    PortNumber output_;
};

IbSwitch::IbSwitch(Engine& engine, NodeIdentity identity, PortNumber ports, Time latency, const LaneBuffers& buffers)
    : Node(engine, std::move(identity)), latency_(latency), leaving_(ports + 1U), queues_(ports) {
    for (unsigned number = 0; number <= ports; ++number) {
        ports_.push_back(std::make_unique<IbPort>(*this, static_cast<PortNumber>(number), buffers));
    }
    ports_[0]->settings().state = PortState::active;  // the management port has no link to bring up
}

void IbSwitch::handle(const Event& event) {
    const auto number = static_cast<PortNumber>(event.index());
    switch (event.kind()) {
        case EventKind::flow_control: port(number).on_flow_control(event.credits); break;
        case EventKind::arrival: on_arrival(number, PacketPtr(event.packet)); break;
        case EventKind::forward: return forward(PacketPtr(event.packet));
        case EventKind::credit_refresh: port(number).on_credit_refresh(); break;
        case EventKind::transmit_end:
            port(number).on_transmit_end();
            release(std::exchange(leaving_[number], {}));
            break;
        case EventKind::timer:
            if (lifetime_timer_.expired()) expire_heads();
            return;
    }
    serve(number);
}

void IbSwitch::serve(PortNumber number) {
    port(number).serve(Lanes(*this, number));
}

void IbSwitch::on_arrival(PortNumber input, PacketPtr packet) {
    if (port(input).admit(*packet)) forward(std::move(packet));
}

void IbSwitch::forward(PacketPtr packet) {
    if (packet->is_management()) return forward_management(std::move(packet));

    const PortNumber input = packet->ingress;
    const PortNumber output = table_.lookup(packet->headers.lrh.dlid);
    if (output > port_count()) return discard(std::move(packet), input, Drop::no_route);
    if (output == input) return discard(std::move(packet), input, Drop::route_reflects);
    if (output == 0) return discard(std::move(packet), input, Drop::no_queue_pair);

    IbPort& out = port(output);
    const Vl vl = out.settings().lanes_from(input)[packet->headers.lrh.sl];
    if (const auto reason = out.refuses(*packet, vl)) return discard(std::move(packet), output, *reason);

    // A faster output must not run out of bytes: it may start only when it would finish with the tail's arrival.
    const Time earliest = packet->tail_arrival - out.link().speed.rate.time_for(packet->frame_size);
    if (earliest > now()) return forward_later(std::move(packet), earliest);

    const Occupancy held = Occupancy::of(*packet);
    if (queues_.waiting(output) == 0 && out.send_at_once(vl, packet)) {
        leaving_[output] = held;
        return;
    }
    queues_.push(output, vl, std::move(packet), now());
    serve(output);
    if ((queues_.waiting(output) & mask_of(vl)) != 0) lifetime_timer_.set_no_later_than(lifetime_ends(output, vl));
}

void IbSwitch::forward_later(PacketPtr packet, Time when) {
    Event event(when, id(), EventKind::forward, packet->ingress);
    event.packet = packet.release();
    engine().schedule(event);
}

// The management processor needs the whole packet, so SMPs are stored and forwarded.
void IbSwitch::forward_management(PacketPtr packet) {
    if (const Time tail = packet->tail_arrival; tail > now()) return forward_later(std::move(packet), tail);
    const PortNumber input = packet->ingress;
    if (!is_smp(*packet)) return port(input).count_drop(Drop::bad_smp);

    const bool directed = is_directed(*packet);
    const auto next_port = [&](PortNumber from) {
        return directed ? advance_directed_route(packet->bytes(), from) : table_.lookup(packet->headers.lrh.dlid);
    };
    PortNumber output = next_port(input);
    if (output == 0 && !is_response(*packet)) {
        agent_.answer(*packet, input);
        output = next_port(0);
    }
    if (output == 0 || output > port_count()) return port(input).count_drop(directed ? Drop::bad_smp : Drop::no_route);
    port(output).send_management(std::move(packet));
    serve(output);
}

void IbSwitch::discard(PacketPtr packet, PortNumber counted_at, Drop reason) {
    port(counted_at).count_drop(reason);
    release(Occupancy::of(*packet));
}

void IbSwitch::release(Occupancy held) {
    if (held.blocks == 0) return;
    port(held.input).release(held.vl, held.blocks);
    serve(held.input);
}

Time IbSwitch::lifetime_ends(PortNumber output, Vl vl) const {
    const uint8_t code = port(output).settings().hoq_life;
    return code >= kHoqLifeOff ? kNever : queues_.head_since(output, vl) + timeout_from_code(code);
}

void IbSwitch::expire_heads() {
    for (PortNumber output = 1; output <= port_count(); ++output) {
        for (Vl vl = 0; vl < kDataVls; ++vl) {
            const auto waiting = [&] { return (queues_.waiting(output) & mask_of(vl)) != 0; };
            if (waiting() && lifetime_ends(output, vl) <= now()) {
                discard(queues_.pop(output, vl, now()), output, Drop::hoq_lifetime);
                if (queues_.waiting(output) == 0) port(output).stop_waiting();
                serve(output);
            }
            if (waiting()) lifetime_timer_.set_no_later_than(lifetime_ends(output, vl));
        }
    }
}

}  // namespace fabemu
