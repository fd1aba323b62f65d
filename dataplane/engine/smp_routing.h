// How a subnet management packet finds its way, with or without LIDs.
#pragma once

#include "dataplane/engine/engine.h"
#include "dataplane/wire/smp.h"

namespace fabemu {

/// An SMP on VL15 between the permissive LIDs, as a directed route needs it.
PacketPtr make_smp_packet(Engine& engine, const wire::Mad& mad);

/// Whether a packet on VL15 has the form of an SMP.
bool is_smp(const Packet& packet);

inline bool is_directed(const Packet& smp) {
    return wire::get(smp.bytes(), wire::smp::kClass) == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

inline uint8_t method_of(const Packet& smp) {
    return wire::get<uint8_t>(smp.bytes(), wire::smp::kMethod);
}

inline bool is_response(const Packet& smp) {
    return (method_of(smp) & UMAD_METHOD_RESP_MASK) != 0;
}

/// Trap 128, by which a switch tells its manager that one of its links has gone down or come up.
PacketPtr make_link_trap(Engine& engine, Lid from, Lid manager);

/// Moves a directed-route SMP one hop on, from the port where it arrived or, with 0, from the node that made it.
/// Returns the port to leave by: 0 if the SMP is for this node, and kNoPort if its path is impossible.
PortNumber advance_directed_route(ByteSpan mad, PortNumber arrival);

}  // namespace fabemu
