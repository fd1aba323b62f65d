// RoCE packets and priority flow control (802.1Qbb) as Ethernet frames. Like a capture's, these bytes have no FCS.
#pragma once

#include <vector>

#include "dataplane/wire/addressing.h"
#include "dataplane/wire/headers.h"

namespace fabemu::wire {

/// The preamble and the gap between frames, which take time on the wire too.
constexpr uint32_t kFrameGap = 20;

/// 512 bit times.
constexpr uint32_t kQuantumBytes = 64;

constexpr Field kEtherType{96, 16};
constexpr Field kTag{112, 16};
constexpr uint16_t kTypeVlan = 0x8100;
constexpr uint16_t kTypeIpv4 = 0x0800;
constexpr uint16_t kTypeArp = 0x0806;
constexpr uint16_t kTypeIpv6 = 0x86DD;
constexpr uint16_t kTypeMacControl = 0x8808;

constexpr Mac kBroadcast{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

struct MacPair {
    Mac source;
    Mac destination;
};

struct EthernetHeader {
    MacPair macs{};
    EthernetFields fields;  ///< with only the tag filled in
    uint16_t type = 0;
    ByteView body;
};

/// Empty if the frame is too short for it.
inline std::optional<EthernetHeader> parse_ethernet_header(ByteView frame) {
    std::optional<EthernetHeader> header;
    if (frame.size() < kEthernetSize + kVlanSize) return header;
    Reader{frame}.array(0, header.emplace().macs.destination);
    Reader{frame}.array(sizeof(Mac), header->macs.source);
    if (get(frame, kEtherType) == kTypeVlan) {
        header->fields.tagged = true;
        header->fields.tag = get<uint16_t>(frame, kTag);
        frame = frame.subspan(kVlanSize);
    }
    header->type = get<uint16_t>(frame, kEtherType);
    header->body = frame.subspan(kEthernetSize);
    return header;
}

/// Returns what follows the header.
ByteSpan emit_ethernet_header(const MacPair& macs, const EthernetFields& tag, uint16_t type, ByteSpan frame);
void emit_macs(const MacPair& macs, ByteSpan frame);

/// A PFC frame. Bit n of a mask stands for priority n.
struct Pause {
    uint8_t stopped = 0;  ///< for `quanta`
    uint8_t resumed = 0;  ///< which is a time of 0
    uint16_t quanta = 0;
};

/// Writes a whole frame with its ICRC, and returns the part of `out` that it took.
ByteSpan emit_ethernet(const Headers& headers, const MacPair& macs, ByteView payload, ByteSpan out);

std::variant<Frame, ParseError> parse_ethernet(ByteView bytes);

/// The same, straight into blank `headers`. Returns the payload.
std::variant<ByteView, ParseError> parse_roce(const EthernetHeader& ethernet, Headers& headers);

/// The 40 bytes at the start of a datagram's receive buffer: the GRH or IPv6 header, or an IPv4 header at their end.
void emit_receive_header(const Headers& headers, uint32_t payload_size, ByteSpan out);

std::array<uint8_t, kMinEthernetFrame - kFcsSize> emit(const Pause& pause, const Mac& source);

/// What follows the header of a MAC control frame, as one pause for each time in it. A pause of the whole link (802.3x)
/// counts for every priority. Empty if it is neither, or too short.
std::vector<Pause> parse_pause(ByteView body);

}  // namespace fabemu::wire
