// A parcel holds events, each arrival with its packet, and ends with its sender's standing.
#include "dataplane/engine/mail.h"

#include "dataplane/engine/engine.h"

namespace fabemu {
namespace {

void mirror_packet(Mirror& mirror, Packet& packet, BufferPool* buffers) {
    bool has_payload = packet.payload != nullptr;
    mirror(static_cast<PacketFields&>(packet), has_payload);
    if (!has_payload) return;
    if (mirror.reads()) packet.payload = buffers->allocate();
    mirror.bytes(packet.payload.get(), packet.buffer_used());
}

}  // namespace

void Mail::post(ShardIndex to, uint8_t shift, Event event) {
    posted_.first[shift] = std::min(posted_.first[shift], event.time);
    Mirror mirror = Mirror::into(parcels_[to]);
    mirror(event);
    if (event.kind() != EventKind::arrival) return;
    const PacketPtr packet(event.packet());
    mirror_packet(mirror, *packet, nullptr);
    ++posted_.packets;
}

Standing Mail::trade(Standing own, Exchange& exchange, Engine& engine) {
    posted_ = {};
    for (Parcel& parcel : parcels_) Mirror::into(parcel)(own);
    exchange.swap(parcels_);

    Standing all;
    for (Parcel& parcel : parcels_) {
        Standing theirs;
        Mirror::from(ByteView(parcel).last(sizeof theirs))(theirs);
        all.join(theirs);
        for (Mirror mirror = Mirror::from(ByteView(parcel).first(parcel.size() - sizeof theirs)); !mirror.at_end();) {
            Event event;
            mirror(event);
            if (event.kind() == EventKind::arrival) {
                event.carry(engine.packets().allocate());
                mirror_packet(mirror, *event.packet(), &engine.buffers());
            }
            engine.schedule_upkeep(event);  // its sender has counted it as work
        }
        parcel.clear();
    }
    return all;
}

}  // namespace fabemu
