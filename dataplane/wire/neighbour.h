// How nodes on one Ethernet link ask for each other's MAC: ARP for IPv4, and neighbour discovery for IPv6.
#pragma once

#include "dataplane/wire/ethernet.h"

namespace fabemu::wire {

/// Of either protocol. The family of its addresses says which.
struct NeighbourMessage {
    bool is_answer = false;
    Mac mac{};  ///< the sender's
    Gid sender{};
    Gid target{};  ///< what a question asks for, and whom an answer goes to
};

/// Empty for any other frame.
std::optional<NeighbourMessage> parse_neighbour(ByteView frame);

/// A question goes to all, and an answer to `asker`. Returns the part of `out` that the frame took.
ByteSpan emit(const NeighbourMessage& message, const Mac& asker, const EthernetFields& tag, ByteSpan out);

}  // namespace fabemu::wire
