// The hop pointer of a directed route.
#include "dataplane/engine/smp_routing.h"

#include <algorithm>

namespace fabemu {

using namespace wire;

PacketPtr make_smp_packet(Engine& engine, const Mad& mad) {
    PacketPtr packet = engine.packets().allocate();
    packet->headers.lrh = {Lid::permissive, Lid::permissive, kManagementVl, 0};
    packet->headers.bth.opcode = IBV_OPCODE_UD_SEND_ONLY;
    packet->set_payload(kMadSize, engine.buffers().allocate());
    std::copy(mad.begin(), mad.end(), packet->payload.get());
    return packet;
}

PacketPtr make_link_trap(Engine& engine, Lid from, Lid manager) {
    Mad mad{};
    set(mad, smp::kBaseVersion, 1);
    set(mad, smp::kClass, UMAD_CLASS_SUBN_LID_ROUTED);
    set(mad, smp::kClassVersion, 1);
    set(mad, smp::kMethod, UMAD_METHOD_TRAP);
    set(mad, smp::kTransaction, engine.now().count());
    set(mad, smp::kAttribute, UMAD_ATTR_NOTICE);
    const ByteSpan data = smp::data(mad);
    set(data, notice::kGeneric, true);
    set(data, notice::kType, notice::kUrgent);
    set(data, notice::kProducer, node_info::kSwitch);
    set(data, notice::kTrapNumber, UMAD_SM_LINK_STATE_CHANGED_TRAP);
    set(data, notice::kIssuerLid, from);
    set(data, notice::kSwitchLid, from);
    PacketPtr packet = make_smp_packet(engine, mad);
    packet->headers.lrh.dlid = manager;
    packet->headers.lrh.slid = from;
    return packet;
}

bool is_smp(const Packet& packet) {
    if (packet.headers.bth.opcode != IBV_OPCODE_UD_SEND_ONLY || packet.headers.bth.destination != Qpn::management) {
        return false;
    }
    return packet.bytes().size() == kMadSize &&
           (is_directed(packet) || get(packet.bytes(), smp::kClass) == UMAD_CLASS_SUBN_LID_ROUTED);
}

// On the wire the pointer is the number of the hop being crossed, in both directions. It is 0 at the sender, and one
// past the count at the far end.
PortNumber advance_directed_route(ByteSpan mad, PortNumber arrival) {
    const auto count = get<unsigned>(mad, smp::kHopCount);
    auto pointer = get<unsigned>(mad, smp::kHopPointer);
    const bool returning = get<bool>(mad, smp::kReturning);
    const bool in_place = arrival == 0 ? pointer == (returning ? count + 1 : 0) : pointer >= 1 && pointer <= count;
    if (count > smp::kMaxHops || !in_place) return kNoPort;

    if (!returning && arrival != 0) set(mad, smp::return_path(pointer), arrival);
    pointer = returning ? pointer - 1 : pointer + 1;
    set(mad, smp::kHopPointer, pointer);
    if (pointer == 0 || pointer > count) return 0;
    const auto port = get<PortNumber>(mad, returning ? smp::return_path(pointer) : smp::initial_path(pointer));
    return port == 0 ? kNoPort : port;
}

}  // namespace fabemu
