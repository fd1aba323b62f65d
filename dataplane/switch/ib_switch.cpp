// A packet's way through the switch.
#include "dataplane/switch/ib_switch.h"

#include "dataplane/engine/smp_routing.h"

namespace fabemu {
namespace {

// A trap is repeated until the manager represses it, since its route may lead over another link that is down.
constexpr Time kFirstTrapRepeat = 1ms;  // doubles each time
constexpr unsigned kMostTraps = 10;

}  // namespace

/// One output's queues, as its port sees them.
class IbSwitch::Lanes {
public:
    Lanes(IbSwitch& owner, PortNumber output) : owner_(owner), output_(output) {}

    [[nodiscard]] VlMask waiting() const { return owner_.queues_.waiting(output_); }
    [[nodiscard]] const Packet& head(Vl vl) const { return owner_.queues_.head(output_, vl); }

    PacketPtr take(Vl vl) {
        PacketPtr packet = owner_.queues_.pop(output_, vl, owner_.now());
        owner_.leaving_[output_] = Occupancy::of(*packet);
        if (owner_.marker_) owner_.consider_marking(*packet, output_, vl);
        return packet;
    }

private:
    IbSwitch& owner_;
    PortNumber output_;
};

IbSwitch::IbSwitch(Engine& engine, NodeIdentity identity, PortNumber ports, Time latency, const LaneBuffers& buffers)
    : Switch(engine, std::move(identity), latency), leaving_(ports + 1U), queues_(ports) {
    for (unsigned number = 0; number <= ports; ++number) {
        ports_.push_back(std::make_unique<IbPort>(*this, static_cast<PortNumber>(number), buffers));
    }
    ports_[0]->settings().state = PortState::active;  // the management port has no link to bring up
}

void IbSwitch::enable_marking(const FecnMarking& settings, const Random& random) {
    marker_ = std::make_unique<Marker>(Marker{settings, random});
}

void IbSwitch::handle(const Event& event) {
    const auto number = static_cast<PortNumber>(event.index());
    switch (event.kind()) {
        case EventKind::flow_control: port(number).on_flow_control(event.credits); break;
        case EventKind::arrival: on_arrival(number, PacketPtr(event.packet)); break;
        case EventKind::forward: return forward(PacketPtr(event.packet));
        case EventKind::link_timer: port(number).on_credit_refresh(); break;
        case EventKind::transmit_end:
            port(number).on_transmit_end();
            release(std::exchange(leaving_[number], {}));
            break;
        case EventKind::timer:
            if (event.index() == kLifetime && lifetime_timer_.expired()) expire_heads();
            if (event.index() == kTrap && trap_timer_.expired()) send_trap();
            return;
    }
    serve(number);
}

void IbSwitch::on_link_change(PortNumber number) {
    std::vector<PacketPtr> stranded;
    while (queues_.waiting(number) != 0) {
        stranded.push_back(queues_.pop(number, static_cast<Vl>(std::countr_zero(queues_.waiting(number))), now()));
    }
    for (PacketPtr& packet : stranded) discard(std::move(packet), number, Drop::link_down);
    owes_trap_ = discovered_;
    report_change();
}

// A change between a switch's discovery and its learning the manager's LID must be told too, or it would be missed.
void IbSwitch::report_change() {
    if (!owes_trap_ || port(0).settings().sm_lid == Lid::none) return;
    owes_trap_ = false;
    traps_unanswered_ = 0;
    changed_at_ = now();
    trap_timer_.set(now());  // one trap for all the links that change at this moment
}

void IbSwitch::send_trap() {
    const PortSettings& own = port(0).settings();
    const PortNumber output = lookup(own.sm_lid);
    if (output <= port_count() && port(output).is_up()) {
        port(output).send_management(make_link_trap(engine(), own.lid, own.sm_lid));
        serve(output);
    }
    if (++traps_unanswered_ < kMostTraps) trap_timer_.set(now() + kFirstTrapRepeat * (1 << (traps_unanswered_ - 1)));
}

PortNumber IbSwitch::lookup(Lid lid) const {
    const Misroute* wrong = misroute_for(raw(lid));
    return wrong != nullptr ? wrong->port : table_.lookup(lid);
}

std::vector<PortNumber> IbSwitch::ways_to(uint32_t destination) const {
    const PortNumber way = lookup(static_cast<Lid>(destination));
    return way > port_count() ? std::vector<PortNumber>() : std::vector{way};
}

// Only the root of congestion marks: an output that has credits to spare. One that is itself held back is a victim.
// Towards an adapter both count, or a slow host would never be the cause of anything.
void IbSwitch::consider_marking(Packet& packet, PortNumber output, Vl vl) {
    if ((queues_.waiting(output) & mask_of(vl)) == 0 || !packet.is_data() || packet.headers.bth.fecn) return;
    IbPort& out = port(output);
    const bool is_root = out.credits(vl).available() >= 2U * packet.blocks() || !out.peer()->node().cuts_through();
    if (!is_root || queues_.bytes(output, vl) <= marker_->settings.threshold.count) return;
    const std::optional<uint16_t>& rate = marker_->settings.marking_rate;
    const auto one_in = rate ? *rate + 1U : static_cast<unsigned>(std::max(out.link().speed.rate.gbps() / 25, 1.0));
    if (marker_->random.below(one_in) != 0) return;
    packet.headers.bth.fecn = true;
    out.count_mark();
}

void IbSwitch::serve(PortNumber number) {
    port(number).serve(Lanes(*this, number));
}

void IbSwitch::on_arrival(PortNumber input, PacketPtr packet) {
    if (!port(input).admit(*packet)) return;
    count_misroute(raw(packet->headers.lrh.dlid));
    forward(std::move(packet));
}

void IbSwitch::forward(PacketPtr packet) {
    if (packet->is_management()) return forward_management(std::move(packet));

    const PortNumber input = packet->ingress;
    const PortNumber output = lookup(packet->headers.lrh.dlid);
    if (output > port_count()) {
        if (is_multicast(packet->headers.lrh.dlid)) return replicate(std::move(packet));
        return discard(std::move(packet), input, Drop::no_route);
    }
    if (output == input) return discard(std::move(packet), input, Drop::route_reflects);
    if (output == 0) return discard(std::move(packet), input, Drop::no_queue_pair);

    IbPort& out = port(output);
    const Vl vl = out.settings().lanes_from(input)[packet->headers.lrh.sl];
    if (const auto reason = out.refuses(*packet, vl)) return discard(std::move(packet), output, *reason);

    if (!waits_for_tail(packet, out)) enqueue(output, vl, std::move(packet));
}

void IbSwitch::replicate(PacketPtr packet) {
    const PortNumber input = packet->ingress;
    const PortSet ports = table_.lookup_group(packet->headers.lrh.dlid);
    if (ports.none()) return discard(std::move(packet), input, Drop::no_route);
    std::vector<PortNumber> outputs;
    for (PortNumber number = 1; number <= port_count(); ++number) {
        if (ports[number] && number != input) outputs.push_back(number);
    }
    if (outputs.empty()) return release(Occupancy::of(*packet));  // the sender is the only member
    if (waits_for_tail(packet, fastest_of(outputs))) return;

    copy_to(outputs, std::move(packet), [&](PortNumber output, PacketPtr copy) {
        const Vl vl = port(output).settings().lanes_from(input)[copy->headers.lrh.sl];
        if (const auto reason = port(output).refuses(*copy, vl)) return discard(std::move(copy), output, *reason);
        enqueue(output, vl, std::move(copy));
    });
}

[[gnu::always_inline]] inline void IbSwitch::enqueue(PortNumber output, Vl vl, PacketPtr packet) {
    const Occupancy held = Occupancy::of(*packet);
    if (queues_.waiting(output) == 0 && port(output).send_at_once(vl, packet)) {
        leaving_[output] = held;
        return;
    }
    queues_.push(output, vl, std::move(packet), now());
    serve(output);
    if ((queues_.waiting(output) & mask_of(vl)) != 0) lifetime_timer_.set_no_later_than(lifetime_ends(output, vl));
}

// The management processor needs the whole packet, so SMPs are stored and forwarded.
void IbSwitch::forward_management(PacketPtr packet) {
    if (const Time tail = packet->tail_arrival; tail > now()) return forward_later(std::move(packet), tail);
    const PortNumber input = packet->ingress;
    if (!is_smp(*packet)) return port(input).count_drop(Drop::bad_smp);

    const bool directed = is_directed(*packet);
    const auto next_port = [&](PortNumber from) {
        return directed ? advance_directed_route(packet->bytes(), from) : lookup(packet->headers.lrh.dlid);
    };
    PortNumber output = next_port(input);
    if (output == 0 && method_of(*packet) == UMAD_METHOD_TRAP_REPRESS) {
        // A trap's transaction is its time, and one from before the last change does not report that.
        if (Time(wire::get<int64_t>(packet->bytes(), wire::smp::kTransaction)) >= changed_at_) trap_timer_.cancel();
        return;
    }
    if (output == 0 && !is_response(*packet)) {
        agent_.answer(*packet, input);
        discovered_ = true;
        report_change();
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
    if (held.blocks == 0 || !frees_room(held.share)) return;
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
                port(output).note_still_waiting(queues_.waiting(output));
                serve(output);
            }
            if (waiting()) lifetime_timer_.set_no_later_than(lifetime_ends(output, vl));
        }
    }
}

}  // namespace fabemu
