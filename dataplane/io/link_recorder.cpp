// Wire bytes and CRCs are made here, and only for a link that somebody watches.
#include "dataplane/io/link_recorder.h"

#include "dataplane/flow/ethernet_port.h"

namespace fabemu {
namespace {

const Mac& mac_of(const Port& port) {
    return static_cast<const EthernetPort&>(port).mac();
}

/// A router puts the MACs of each link into a frame. One that is only bridged keeps those of its two adapters.
wire::MacPair macs_on(const Port& from, const wire::Headers& headers) {
    const Gid& to = headers.grh->destination;
    const bool routed = wire::is_routable(headers);
    const Mac source = routed ? mac_of(from) : make_mac(false, raw(station_of(headers.grh->source)));
    if (is_multicast(to)) return {source, multicast_mac(to)};
    return {source, routed ? mac_of(*from.peer()) : make_mac(false, raw(station_of(to)))};
}

}  // namespace

LinkRecorder::LinkRecorder(Port& near, std::chrono::nanoseconds epoch, Sink sink)
    : near_(near), epoch_(epoch), sink_(std::move(sink)) {
    near_.add_tap(*this);
    near_.peer()->add_tap(*this);
}

LinkRecorder::~LinkRecorder() {
    near_.remove_tap(*this);
    near_.peer()->remove_tap(*this);
}

void LinkRecorder::on_packet(const Port& from, Time time, const Packet& packet) {
    static constexpr std::array<uint8_t, kMaxMtu> kZeros{};  // stands in for traffic that has no bytes
    const ByteView payload = packet.payload ? packet.bytes() : ByteView(kZeros).first(packet.payload_size);
    const wire::Headers& headers = packet.headers;
    const bool is_ethernet = headers.network != wire::Network::infiniband;
    std::array<uint8_t, wire::kMaxFrameSize> room;
    const ByteSpan frame = is_ethernet ? wire::emit_ethernet(headers, macs_on(from, headers), payload, room)
                                       : wire::emit(headers, payload, room);
    // This far from the end lies the ICRC, whether a VCRC or padding follows it or nothing does.
    if (packet.corrupted) frame[frame.size() - 3] ^= 1;
    record(is_ethernet ? wire::ErfType::ethernet : wire::ErfType::packet, from, time, frame);
}

void LinkRecorder::on_pause(const Port& from, Time time, const wire::Pause& frame) {
    record(wire::ErfType::ethernet, from, time, wire::emit(frame, mac_of(from)));
}

void LinkRecorder::on_flow_control(const Port& from, Time time, const wire::FlowControl& packet) {
    record(wire::ErfType::flow_control, from, time, wire::emit(packet));
}

void LinkRecorder::record(wire::ErfType type, const Port& from, Time time, ByteView frame) {
    const auto stamp = epoch_ + std::chrono::duration_cast<std::chrono::nanoseconds>(time);
    wire::emit_erf(type, stamp, &from == &near_ ? 0 : 1, frame, record_);
    sink_(record_);
}

}  // namespace fabemu
