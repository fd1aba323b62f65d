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
    std::copy(packet.bytes().begin(), packet.bytes().end(), twin->payload.get());
    return twin;
}

bool Engine::step() {
    return next_event() != kNever && run_until(next_event()) > 0;
}

}  // namespace fabemu
