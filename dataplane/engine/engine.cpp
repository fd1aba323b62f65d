// The event loop.
#include "dataplane/engine/engine.h"

#include "dataplane/engine/node.h"

namespace fabemu {

NodeId Engine::add(Node& node) {
    nodes_.push_back(&node);
    return static_cast<NodeId>(nodes_.size() - 1);
}

size_t Engine::run_until(Time limit, size_t budget) {
    size_t count = 0;
    running_ = true;
    for (Event event; count < budget && events_.pop_until(limit, event); ++count) {
        now_ = event.time;
        nodes_[raw(event.node())]->handle(event);
    }
    running_ = false;
    if (next_event() > limit) now_ = std::max(now_, limit);
    return count;
}

PacketPtr Engine::copy(const Packet& packet) {
    PacketPtr twin = packets_.allocate();
    twin->tail_arrival = packet.tail_arrival;
    twin->ingress = packet.ingress;
    twin->ingress_vl = packet.ingress_vl;
    twin->share = packet.share;
    twin->headers = packet.headers;
    twin->set_payload(packet.payload_size, packet.payload ? buffers_.allocate() : Buffer());
    twin->frame_size = packet.frame_size;
    twin->payload_at = packet.payload_at;
    twin->kept_size = packet.kept_size;
    const size_t used = std::max<size_t>(packet.kept_size, packet.payload_at + packet.bytes().size());
    std::copy_n(packet.payload.get(), used, twin->payload.get());
    return twin;
}

bool Engine::step() {
    return next_event() != kNever && run_until(next_event()) > 0;
}

}  // namespace fabemu
