// Sending and receiving datagrams.
#include "dataplane/adapter/datagram_queue_pair.h"

#include "dataplane/adapter/adapter.h"

namespace fabemu {
namespace {

/// A request with this bit in its Q_Key sends the queue pair's own instead.
constexpr uint32_t kControlledQkey = 0x8000'0000;

}  // namespace

DatagramQueuePair::~DatagramQueuePair() {
    Adapter::unschedule(*this);
}

void DatagramQueuePair::on_transition(ibv_qp_state from) {
    if (state() == IBV_QPS_RESET) work_.reset();
    if (from == IBV_QPS_RTR) psn_ = attributes().sq_psn;
}

void DatagramQueuePair::flush_taken() {
    if (const auto work = std::exchange(work_, std::nullopt)) work->complete(owner(), IBV_WC_WR_FLUSH_ERR);
}

void DatagramQueuePair::schedule_sends() {
    adapter().schedule(*this);
}

const ibv_ah_attr* DatagramQueuePair::destination() {
    if (state() != IBV_QPS_RTS) return nullptr;
    if (!work_) {
        auto request = owner().take_send();
        if (!request) return nullptr;
        SendWork& work = work_.emplace(std::move(*request), dma());
        if (work.operation != wire::Operation::send) work.request.error = IBV_WC_LOC_QP_OP_ERR;
        if (work.length > adapter().port().settings().mtu) work.request.error = IBV_WC_LOC_LEN_ERR;
    }
    if (work_->failed()) {
        work_->complete(owner(), work_->request.error);
        work_.reset();
        fail_send_queue();
        return nullptr;
    }
    return pace_allows() ? &work_->request.address : nullptr;
}

PacketPtr DatagramQueuePair::next_packet() {
    Gather gather;
    auto payload = work_->payload(dma(), gather, 0, kMaxMtu);
    if (!payload) return nullptr;

    const SendRequest& request = work_->request;
    const uint8_t opcode = wire::opcode_for(wire::Service::ud, work_->operation, wire::kOnly, work_->has_immediate);
    PacketPtr packet = new_packet(request.address, request.remote_qp, opcode, psn_++);
    packet->headers.bth.solicited = request.solicited;
    packet->headers.deth = {(request.qkey & kControlledQkey) != 0 ? attributes().qkey : request.qkey, number()};
    packet->headers.immediate = request.immediate;
    packet->set_payload(work_->length, std::move(*payload));
    count_sent(*packet);
    work_->complete(owner(), IBV_WC_SUCCESS);
    work_.reset();
    return packet;
}

std::optional<Drop> DatagramQueuePair::receive(Packet& packet) {
    const wire::Headers& headers = packet.headers;
    if (headers.deth.qkey != attributes().qkey) return Drop::wrong_qkey;
    const auto request = owner().take_receive();
    if (!request) {
        ++adapter().counters().out_of_buffer;
        return Drop::no_receive;
    }

    Completion done{request->id, place(packet, *request), IBV_WC_RECV, wire::kGrhSize + packet.payload_size};
    if (headers.info().has(wire::kImmediate)) done.immediate = headers.immediate;
    done.solicited = headers.bth.solicited;
    done.has_grh = headers.grh.has_value();
    done.source_qp = headers.deth.source;
    done.source_lid = headers.lrh.slid;
    done.sl = headers.lrh.sl;
    if (done.status == IBV_WC_SUCCESS) count_received(packet.payload_size);
    owner().complete_receive(done);
    if (done.status != IBV_WC_SUCCESS) fail();
    return std::nullopt;
}

// The first 40 bytes of a receive are for the GRH, whether or not the packet has one.
ibv_wc_status DatagramQueuePair::place(Packet& packet, const ReceiveRequest& request) {
    if (total_length(request.list) < wire::kGrhSize + packet.payload_size) return IBV_WC_LOC_LEN_ERR;
    Scatter scatter;
    bool placed = true;
    if (packet.headers.grh) {
        Buffer grh = dma().buffers.allocate();
        wire::emit_receive_header(packet.headers, packet.payload_size, {grh.get(), wire::kGrhSize});
        placed = scatter.add(dma(), request.list, 0, std::move(grh), wire::kGrhSize, IBV_ACCESS_LOCAL_WRITE);
    }
    placed = placed && scatter.add(dma(), request.list, wire::kGrhSize, std::move(packet.payload), packet.payload_size,
                                   IBV_ACCESS_LOCAL_WRITE);
    return placed && scatter.flush(dma()) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

}  // namespace fabemu
