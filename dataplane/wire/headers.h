// The parsed headers of a packet on either kind of fabric, and their conversion to and from InfiniBand's wire bytes.
#pragma once

#include <algorithm>
#include <optional>
#include <variant>

#include "dataplane/wire/addressing.h"
#include "dataplane/wire/opcode.h"

namespace fabemu::wire {

constexpr uint32_t kLrhSize = 8;
constexpr uint32_t kGrhSize = 40;
constexpr uint32_t kBthSize = 12;
constexpr uint32_t kIcrcSize = 4;
constexpr uint32_t kVcrcSize = 2;
constexpr uint32_t kEthernetSize = 14;
constexpr uint32_t kVlanSize = 4;
constexpr uint32_t kIpv4Size = 20;
constexpr uint32_t kUdpSize = 8;
constexpr uint32_t kFcsSize = 4;
constexpr uint32_t kMinEthernetFrame = 64;
constexpr uint32_t kMaxTransportSize = kBthSize + 28 + kMaxMtu + kIcrcSize;
constexpr uint32_t kMaxIbFrameSize = kLrhSize + kGrhSize + kMaxTransportSize + kVcrcSize;
constexpr uint32_t kMaxFrameSize = kEthernetSize + kVlanSize + kGrhSize + kUdpSize + kMaxTransportSize + kFcsSize;
constexpr uint32_t kPsnMask = 0xFF'FFFF;

// The low bits of an IP traffic class.
constexpr uint8_t kEcnMask = 3;
constexpr uint8_t kEcnCapable = 2;
constexpr uint8_t kCongestionExperienced = 3;

/// What carries the BTH. The last two are RoCEv2.
enum class Network : uint8_t { infiniband, roce_v1, ipv4, ipv6 };

/// All but the first come from outside, and have no transport headers that we read.
enum class Content : uint8_t { rdma, unknown_rdma, ordinary_ip };

/// The bytes between an Ethernet header and the BTH.
constexpr uint32_t network_size(Network network) {
    return network == Network::roce_v1 ? kGrhSize : (network == Network::ipv4 ? kIpv4Size : kGrhSize) + kUdpSize;
}

struct Lrh {
    Lid dlid{};
    Lid slid{};
    Vl vl = 0;
    Sl sl = 0;
};

/// What a RoCE frame has in place of an LRH. Its MACs are those of the link that it is on.
struct EthernetFields {
    bool tagged = false;
    uint16_t tag = 0;         ///< the PCP in the top three bits, and the VLAN in the low twelve
    uint16_t udp_source = 0;  ///< or, for ordinary IP, a hash of both ports
    uint16_t ip_id = 0;

    [[nodiscard]] uint8_t pcp() const { return static_cast<uint8_t>(tag >> 13); }
};

/// Also an IP header. Every RoCE packet has one.
struct Grh {
    Gid source{};
    Gid destination{};
    uint32_t flow_label = 0;
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 0;
};

struct Bth {
    uint8_t opcode = 0;
    bool solicited = false;
    bool migrated = false;
    bool ack_request = false;
    uint16_t pkey = kDefaultPkey;
    Qpn destination{};
    uint32_t psn = 0;
    bool fecn = false;
    bool becn = false;
};

struct Deth {
    uint32_t qkey = 0;
    Qpn source{};
};

/// Also the address and key of an AtomicETH, which has no length.
struct Reth {
    uint64_t address = 0;
    uint32_t rkey = 0;
    uint32_t length = 0;
};

/// The operands of an AtomicETH. An AtomicAckETH returns the original value in `value`.
struct AtomicOperands {
    uint64_t value = 0;
    uint64_t compare = 0;
};

struct Aeth {
    enum Kind : uint8_t { kAck = 0x00, kRnrNak = 0x20, kNak = 0x60 };
    enum Nak : uint8_t { kSequenceError, kInvalidRequest, kAccessError, kOperationalError };
    /// The credit count with which a responder opts out of end-to-end flow control.
    static constexpr uint8_t kNoCredits = 0x1F;

    uint8_t syndrome = 0;
    uint32_t msn = 0;

    [[nodiscard]] Kind kind() const { return static_cast<Kind>(syndrome & 0x60); }
    [[nodiscard]] uint8_t code() const { return syndrome & 0x1F; }
};

/// What a switch reads comes first. The opcode says which of the members after `grh` are present.
struct Headers {
    Network network = Network::infiniband;
    Content content = Content::rdma;
    Lrh lrh;
    Bth bth;
    EthernetFields ethernet;
    std::optional<Grh> grh;
    Deth deth;
    Aeth aeth;
    uint32_t immediate = 0;  ///< or the key to invalidate
    Reth reth;
    AtomicOperands atomic;

    [[nodiscard]] const OpcodeInfo& info() const { return kOpcodes[bth.opcode]; }

    /// From the BTH to the end of the ICRC.
    [[nodiscard]] uint32_t transport_size(uint32_t payload) const {
        return kBthSize + info().extension_size() + (payload + 3) / 4 * 4 + kIcrcSize;
    }

    /// Bytes on the wire: from the LRH to the VCRC, or from the MACs to the FCS.
    [[nodiscard]] uint32_t frame_size(uint32_t payload) const {
        const uint32_t carried = transport_size(payload);
        if (network == Network::infiniband) return kLrhSize + (grh ? kGrhSize : 0) + carried + kVcrcSize;
        const uint32_t framing = kEthernetSize + (ethernet.tagged ? kVlanSize : 0) + network_size(network) + kFcsSize;
        return std::max(framing + carried, kMinEthernetFrame);
    }

    /// Whether a switch on the way has marked the packet, with FECN or ECN.
    [[nodiscard]] bool met_congestion() const {
        return network == Network::infiniband ? bth.fecn : (grh->traffic_class & kEcnMask) == kCongestionExperienced;
    }
};

/// Whether a router passes a RoCE packet on.
inline bool is_routable(const Headers& headers) {
    return headers.network == Network::ipv4 ||
           (headers.network == Network::ipv6 && !is_link_local(headers.grh->source) &&
            !is_link_local(headers.grh->destination));
}

struct Frame {
    Headers headers;
    ByteView payload;
};

enum class ParseError : uint8_t {
    truncated,
    wrong_length,
    not_transport,
    unknown_opcode,
    bad_vcrc,
    bad_icrc,
    bad_checksum
};

/// Writes a whole InfiniBand packet with both CRCs, and returns the part of `out` that it took.
ByteSpan emit(const Headers& headers, ByteView payload, ByteSpan out);

std::variant<Frame, ParseError> parse(ByteView bytes);

}  // namespace fabemu::wire
