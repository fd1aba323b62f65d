// Wire bytes and CRCs are made here, and only for a link that somebody watches.
#include "dataplane/io/link_recorder.h"

#include "dataplane/io/frame_codec.h"

namespace fabemu {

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
    const bool is_ethernet = packet.headers.network != wire::Network::infiniband;
    std::array<uint8_t, kBufferSize> room;
    const ByteSpan frame = emit_packet(packet, is_ethernet ? macs_on(from, packet.headers) : wire::MacPair{}, room);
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
