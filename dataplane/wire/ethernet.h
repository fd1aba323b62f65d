// RoCE packets and priority flow control (802.1Qbb) as Ethernet frames. Like a capture's, these bytes have no FCS.
#pragma once

#include "dataplane/wire/addressing.h"
#include "dataplane/wire/headers.h"

namespace fabemu::wire {

/// The preamble and the gap between frames, which take time on the wire too.
constexpr uint32_t kFrameGap = 20;

/// 512 bit times.
constexpr uint32_t kQuantumBytes = 64;

struct MacPair {
    Mac source;
    Mac destination;
};

/// A PFC frame. Bit n of a mask stands for priority n.
struct Pause {
    uint8_t stopped = 0;  ///< for `quanta`
    uint8_t resumed = 0;  ///< which is a time of 0
    uint16_t quanta = 0;
};

/// Writes a whole frame with its ICRC, and returns the part of `out` that it took.
ByteSpan emit_ethernet(const Headers& headers, const MacPair& macs, ByteView payload, ByteSpan out);

std::variant<Frame, ParseError> parse_ethernet(ByteView bytes);

/// The 40 bytes at the start of a datagram's receive buffer: the GRH or IPv6 header, or an IPv4 header at their end.
void emit_receive_header(const Headers& headers, uint32_t payload_size, ByteSpan out);

std::array<uint8_t, kMinEthernetFrame - kFcsSize> emit(const Pause& pause, const Mac& source);

}  // namespace fabemu::wire
