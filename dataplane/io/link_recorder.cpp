// Wire bytes and CRCs are made here, and only for a link that somebody watches.
#include "dataplane/io/link_recorder.h"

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
    static constexpr std::array<uint8_t, kMaxMtu> kZeros{};  // stands in for traffic that has no bytes
    const ByteView payload = packet.payload ? packet.bytes() : ByteView(kZeros).first(packet.payload_size);
    std::array<uint8_t, wire::kMaxFrameSize> frame;
    record(wire::ErfType::packet, from, time, wire::emit(packet.headers, payload, frame));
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
