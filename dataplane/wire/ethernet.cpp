// The layout of the Ethernet, VLAN, IPv4 and UDP headers, and of a PFC frame.
#include "dataplane/wire/ethernet.h"

#include <algorithm>

#include "dataplane/wire/crc.h"
#include "dataplane/wire/transport.h"

namespace fabemu::wire {
namespace {

constexpr Field kEtherType{96, 16};
constexpr Field kTag{112, 16};
constexpr uint16_t kTypeVlan = 0x8100;
constexpr uint16_t kTypeMacControl = 0x8808;
constexpr std::array<uint16_t, 4> kTypeOf{0, 0x8915, 0x0800, 0x86DD};  // by Network

constexpr uint8_t kUdp = 17;
constexpr uint16_t kRocePort = 4791;

namespace ipv4 {
constexpr Field kVersionAndLength{0, 8};
constexpr Field kTos{8, 8};
constexpr Field kLength{16, 16};
constexpr Field kIdentification{32, 16};
constexpr Field kDontFragment{49, 1};
constexpr Field kFragment{50, 14};
constexpr Field kTtl{64, 8};
constexpr Field kProtocol{72, 8};
constexpr Field kChecksum{80, 16};
constexpr Field kSource{96, 32};
constexpr Field kDestination{128, 32};
constexpr uint8_t kWithoutOptions = 0x45;
}  // namespace ipv4

constexpr Field kIpv6Length{32, 16};
constexpr Field kIpv6NextHeader{48, 8};
constexpr Field kMappedAddress{96, 32};  // within a GID
constexpr Field kUdpSource{0, 16};
constexpr Field kUdpDestination{16, 16};
constexpr Field kUdpLength{32, 16};

void emit_ipv4(const Headers& headers, uint32_t following, ByteSpan out) {
    const Grh& grh = headers.grh.value();
    set(out, ipv4::kVersionAndLength, ipv4::kWithoutOptions);
    set(out, ipv4::kTos, grh.traffic_class);
    set(out, ipv4::kLength, kIpv4Size + following);
    set(out, ipv4::kIdentification, headers.ethernet.ip_id);
    set(out, ipv4::kDontFragment, true);
    set(out, ipv4::kTtl, grh.hop_limit);
    set(out, ipv4::kProtocol, kUdp);
    set(out, ipv4::kSource, get(grh.source, kMappedAddress));
    set(out, ipv4::kDestination, get(grh.destination, kMappedAddress));
    uint32_t sum = 0;
    for (unsigned at = 0; at < kIpv4Size * 8; at += 16) sum += get<uint32_t>(out, {at, 16});
    while (sum > 0xFFFF) sum = (sum & 0xFFFF) + (sum >> 16);
    set(out, ipv4::kChecksum, ~sum);
}

Grh parse_ipv4(ByteView bytes) {
    const auto mapped = [&](Field address) { return make_gid(0, Guid{gid_form::kMappedIpv4 | get(bytes, address)}); };
    return {mapped(ipv4::kSource), mapped(ipv4::kDestination), 0, get<uint8_t>(bytes, ipv4::kTos),
            get<uint8_t>(bytes, ipv4::kTtl)};
}

/// The IP header or the GRH, into zeroed bytes.
void emit_network_header(const Headers& headers, uint32_t payload_size, ByteSpan out) {
    const bool has_udp = headers.network >= Network::ipv4;
    const uint32_t following = headers.transport_size(payload_size) + (has_udp ? kUdpSize : 0);
    if (headers.network == Network::ipv4) return emit_ipv4(headers, following, out);
    emit_ipv6(headers.grh.value(), following, has_udp ? kUdp : kIbaTransport, out);
}

bool carries_roce(Network network, ByteView packet) {
    if (network == Network::roce_v1) return get(packet, kIpv6NextHeader) == kIbaTransport;
    const bool is_udp = network == Network::ipv6
                            ? get(packet, kIpv6NextHeader) == kUdp
                            : get(packet, ipv4::kVersionAndLength) == ipv4::kWithoutOptions &&
                                  get(packet, ipv4::kFragment) == 0 && get(packet, ipv4::kProtocol) == kUdp;
    return is_udp && get(packet.subspan(network_size(network) - kUdpSize), kUdpDestination) == kRocePort;
}

}  // namespace

ByteSpan emit_ethernet(const Headers& headers, const MacPair& macs, ByteView payload, ByteSpan out) {
    const auto payload_size = static_cast<uint32_t>(payload.size());
    const uint32_t size = headers.frame_size(payload_size) - kFcsSize;
    if (size > out.size()) throw std::length_error("frame is larger than its buffer");
    const ByteSpan frame = out.first(size);
    std::fill(frame.begin(), frame.end(), 0);

    std::copy(macs.source.begin(), macs.source.end(),
              std::copy(macs.destination.begin(), macs.destination.end(), frame.begin()));
    ByteSpan rest = frame;
    if (headers.ethernet.tagged) {
        set(rest, kEtherType, kTypeVlan);
        set(rest, kTag, headers.ethernet.tag);
        rest = rest.subspan(kVlanSize);
    }
    set(rest, kEtherType, kTypeOf.at(raw(headers.network)));

    const uint32_t bth_at = network_size(headers.network);
    const ByteSpan packet = rest.subspan(kEthernetSize, bth_at + headers.transport_size(payload_size));
    emit_network_header(headers, payload_size, packet);
    if (headers.network != Network::roce_v1) {  // RoCE leaves the UDP checksum at 0
        const ByteSpan udp = packet.subspan(bth_at - kUdpSize);
        set(udp, kUdpSource, headers.ethernet.udp_source);
        set(udp, kUdpDestination, kRocePort);
        set(udp, kUdpLength, udp.size());
    }
    emit_transport(headers, payload, packet.subspan(bth_at));
    put_crc(packet.last(kIcrcSize), roce_invariant_crc(packet.first(packet.size() - kIcrcSize), headers.network));
    return frame;
}

std::variant<Frame, ParseError> parse_ethernet(ByteView bytes) {
    if (bytes.size() < kEthernetSize + kVlanSize) return ParseError::truncated;
    Headers headers;
    if (get(bytes, kEtherType) == kTypeVlan) {
        headers.ethernet.tagged = true;
        headers.ethernet.tag = get<uint16_t>(bytes, kTag);
        bytes = bytes.subspan(kVlanSize);
    }
    const auto* type = std::find(kTypeOf.begin() + 1, kTypeOf.end(), get(bytes, kEtherType));
    if (type == kTypeOf.end()) return ParseError::not_transport;
    headers.network = static_cast<Network>(type - kTypeOf.begin());

    const bool is_v4 = headers.network == Network::ipv4;
    const uint32_t bth_at = network_size(headers.network);
    ByteView packet = bytes.subspan(kEthernetSize);
    if (packet.size() < bth_at) return ParseError::truncated;
    if (!carries_roce(headers.network, packet)) return ParseError::not_transport;
    const size_t length = is_v4 ? get(packet, ipv4::kLength) : kGrhSize + get(packet, kIpv6Length);
    if (length < bth_at + kBthSize + kIcrcSize || length % 4 != 0) return ParseError::wrong_length;
    if (length > packet.size()) return ParseError::truncated;
    packet = packet.first(length);  // a short frame is padded

    const ByteView covered = packet.first(length - kIcrcSize);
    if (get_crc(packet.last(kIcrcSize)) != roce_invariant_crc(covered, headers.network)) return ParseError::bad_icrc;
    headers.grh = is_v4 ? parse_ipv4(packet) : parse_ipv6(packet);
    if (is_v4) headers.ethernet.ip_id = get<uint16_t>(packet, ipv4::kIdentification);
    if (headers.network != Network::roce_v1) {
        headers.ethernet.udp_source = get<uint16_t>(packet.subspan(bth_at - kUdpSize), kUdpSource);
    }
    return parse_transport(headers, covered.subspan(bth_at));
}

void emit_receive_header(const Headers& headers, uint32_t payload_size, ByteSpan out) {
    const ByteSpan room = out.first(kGrhSize);
    std::fill(room.begin(), room.end(), 0);
    emit_network_header(headers, payload_size, headers.network == Network::ipv4 ? room.last(kIpv4Size) : room);
}

std::array<uint8_t, kMinEthernetFrame - kFcsSize> emit(const Pause& pause, const Mac& source) {
    constexpr uint16_t kPriorityPause = 0x0101;
    std::array<uint8_t, kMinEthernetFrame - kFcsSize> frame{0x01, 0x80, 0xC2, 0x00, 0x00, 0x01};
    std::copy(source.begin(), source.end(), frame.begin() + source.size());
    set(frame, kEtherType, kTypeMacControl);
    const ByteSpan body = ByteSpan(frame).subspan(kEthernetSize);
    set(body, {0, 16}, kPriorityPause);
    set(body, {16, 16}, pause.stopped | pause.resumed);
    for (unsigned priority = 0; priority < kPriorities; ++priority) {
        if ((pause.stopped >> priority & 1) != 0) set(body, {32 + 16 * priority, 16}, pause.quanta);
    }
    return frame;
}

}  // namespace fabemu::wire
