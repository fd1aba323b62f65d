// State changes, flushing, and the headers that come from an address.
#include "dataplane/adapter/queue_pair.h"

#include <algorithm>

#include "dataplane/adapter/adapter.h"
#include "dataplane/adapter/datagram_queue_pair.h"
#include "dataplane/adapter/qp_attributes.h"
#include "dataplane/adapter/reliable_queue_pair.h"
#include "dataplane/adapter/send_work.h"

namespace fabemu {
namespace {

// More than a queue holds, so that a flush is whole, but finite against an owner that never stops posting.
constexpr unsigned kFlushLimit = 1U << 16;

}  // namespace

std::unique_ptr<QueuePair> make_queue_pair(wire::Service service, const QueuePair::Parts& parts) {
    if (service == wire::Service::rc) return std::make_unique<ReliableQueuePair>(parts);
    return std::make_unique<DatagramQueuePair>(parts);
}

QueuePair::QueuePair(const Parts& parts, wire::Service service)
    : adapter_(parts.adapter),
      owner_(parts.owner),
      dma_{adapter_.regions(), parts.domain, adapter_.engine().buffers()},
      number_(parts.number),
      service_(service),
      pace_timer_(make_timer(QpTimer::pace)) {}

Timer QueuePair::make_timer(QpTimer timer) const {
    return {adapter_, Adapter::timer_id(number_, timer)};
}

int QueuePair::modify(const ibv_qp_attr& wanted, unsigned mask) {
    const ibv_qp_state from = state();
    if (mask == IBV_QP_STATE && (wanted.qp_state == IBV_QPS_RESET || wanted.qp_state == IBV_QPS_ERR)) before_stopping();
    if (const int error = modify_attributes(attributes_, wanted, mask, service_, adapter_)) {
        return error;
    }
    if (state() == from) return 0;
    if (state() == IBV_QPS_RESET) congestion_.reset();
    on_transition(from);
    if (state() == IBV_QPS_ERR) fail();
    if (state() == IBV_QPS_RTS) ring();
    return 0;
}

void QueuePair::ring() {
    if (state() == IBV_QPS_RTS) {
        schedule_sends();
        adapter_.wake();
    } else {
        flush_posted();
    }
}

void QueuePair::fail() {
    attributes_.qp_state = IBV_QPS_ERR;
    flush_taken();
    flush_posted();
    owner_.entered_error();
}

void QueuePair::fail_send_queue() {
    attributes_.qp_state = IBV_QPS_SQE;
    flush_posted();
}

void QueuePair::flush_posted() {
    for (unsigned n = 0; n < kFlushLimit && (state() == IBV_QPS_ERR || state() == IBV_QPS_SQE); ++n) {
        auto request = owner_.take_send();
        if (!request) break;
        SendWork(std::move(*request), dma_).complete(owner_, IBV_WC_WR_FLUSH_ERR);
    }
    for (unsigned n = 0; n < kFlushLimit && state() == IBV_QPS_ERR; ++n) {
        const auto request = owner_.take_receive();
        if (!request) break;
        owner_.complete_receive({request->id, IBV_WC_WR_FLUSH_ERR, IBV_WC_RECV});
    }
}

void QueuePair::on_timer(QpTimer timer) {
    if (timer == QpTimer::pace && pace_timer_.expired()) schedule_sends();
}

bool QueuePair::pace_allows() {
    if (next_send_ <= adapter_.now()) return true;
    pace_timer_.set(next_send_);
    return false;
}

void QueuePair::count_sent(const Packet& packet) {
    if (!rate_limit_ && !congestion_) return;
    const Time now = adapter_.now();
    const uint32_t size = adapter_.port().wire_size(packet.frame_size);
    const Time gap = std::max(rate_limit_ ? rate_limit_->time_for(size) : Time::zero(),
                              congestion_ ? congestion_->on_sent(now, size) : Time::zero());
    // A packet that had to wait for the wire does not put off those after it, but a pause earns no burst.
    next_send_ = (now - next_send_ < gap ? next_send_ : now) + gap;
}

void QueuePair::count_received(uint32_t bytes) {
    bytes_received_ += bytes;
    last_received_ = adapter_.now();
}

PacketPtr QueuePair::new_packet(const ibv_ah_attr& to, Qpn destination, uint8_t opcode, uint64_t psn) const {
    PacketPtr packet = adapter_.engine().packets().allocate();
    wire::Headers& headers = packet->headers;
    headers.bth.opcode = opcode;
    headers.bth.migrated = true;  // the state of a queue pair without an alternate path
    headers.bth.destination = destination;
    headers.bth.psn = psn & wire::kPsnMask;
    adapter_.address(headers, to, number_);
    return packet;
}

wire::Headers QueuePair::headers_to(const Peer& peer) const {
    wire::Headers headers;
    headers.bth.destination = peer.number;
    adapter_.address(headers, peer.address, number_);
    return headers;
}

bool QueuePair::slow_down() {
    if (!congestion_ && receives()) congestion_ = adapter_.make_congestion_control();
    if (congestion_) congestion_->on_notification(adapter_.now());
    return congestion_ != nullptr;
}

}  // namespace fabemu
