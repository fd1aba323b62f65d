// Work requests in the rxe provider's layout. Each is copied out of its ring before it is checked.
#include "control/host/user_queue_pair.h"

#include <algorithm>
#include <cstring>

namespace fabemu {
namespace {

static_assert(sizeof(Sge) == sizeof(rxe_sge) && offsetof(Sge, key) == offsetof(rxe_sge, lkey));

size_t send_data_size(const ibv_qp_cap& capacity) {
    return std::max<size_t>(std::max(capacity.max_send_sge, 1U) * sizeof(rxe_sge), capacity.max_inline_data);
}

template <class Wqe>
Wqe read_head(ByteView slot, size_t size) {
    Wqe wqe{};
    std::memcpy(static_cast<void*>(&wqe), slot.data(), size);
    return wqe;
}

std::vector<Sge> read_list(ByteView data, uint32_t count) {
    std::vector<Sge> list(count);
    if (count != 0) std::memcpy(static_cast<void*>(list.data()), data.data(), count * sizeof(Sge));
    return list;
}

}  // namespace

ByteView UserQueuePair::WorkRing::take() {
    if (taken == ring.producer() || ring.after(taken) == completed) return {};
    return ring.slot(std::exchange(taken, ring.after(taken)));
}

void UserQueuePair::WorkRing::discard_all() {
    taken = completed = ring.producer();
    ring.set_consumer(completed);
}

UserQueuePair::UserQueuePair(const Context& context, uint32_t handle, Request request)
    : context_(context),
      handle_(handle),
      request_(std::move(request)),
      sends_{{context.file, capacity().max_send_wr, abi::kSendDataOffset + send_data_size(capacity())}},
      receives_{
          {context.file, capacity().max_recv_wr, abi::kReceiveDataOffset + capacity().max_recv_sge * sizeof(rxe_sge)}},
      async_events_(&context.async_events, request_.user_handle),
      qp_(context.adapter.create_queue_pair(request_.service, *request_.domain, *this)) {
    if (qp_ == nullptr) throw_errno(ENOMEM);
    request_.capacity.max_send_wr = sends_.ring.capacity();
    request_.capacity.max_recv_wr = receives_.ring.capacity();

    abi::ControlPage& page = context.file.page();
    page.records.at(handle) = {raw(qp_->number()), sends_.ring.place(), request_.send_completions->ring().place(),
                               receives_.ring.place(), request_.receive_completions->ring().place()};
    page.record_count = std::max(page.record_count, handle + 1);
}

UserQueuePair::~UserQueuePair() {
    context_.adapter.destroy_queue_pair(qp_->number());
    context_.unattended.erase(handle_);
    if (!context_.file.abandoned()) context_.file.page().records[handle_].qpn = 0;
}

int UserQueuePair::modify(const ibv_qp_attr& attributes, unsigned mask) {
    const int error = qp_->modify(attributes, mask);
    if (error == 0 && qp_->state() == IBV_QPS_RESET) {
        sends_.discard_all();
        receives_.discard_all();
        overran_ = false;
        context_.unattended.erase(handle_);
    }
    return error;
}

void UserQueuePair::attend() {
    if (overran_ && qp_->state() != IBV_QPS_ERR) {
        report(IBV_EVENT_QP_FATAL);
        qp_->fail();
    }
    qp_->ring();
}

std::optional<SendRequest> UserQueuePair::take_send() {
    const ByteView slot = sends_.take();
    if (slot.empty()) return std::nullopt;
    const auto wqe = read_head<rxe_send_wqe>(slot, abi::kSendDataOffset);
    const ByteView data = slot.subspan(abi::kSendDataOffset);
    const rxe_send_wr& posted = wqe.wr;

    SendRequest request;
    request.id = posted.wr_id;
    const bool known = posted.opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
    request.opcode = known ? static_cast<ibv_wr_opcode>(posted.opcode) : IBV_WR_DRIVER1;
    request.signaled = request_.signals_all || (posted.send_flags & IBV_SEND_SIGNALED) != 0;
    request.solicited = (posted.send_flags & IBV_SEND_SOLICITED) != 0;
    request.fenced = (posted.send_flags & IBV_SEND_FENCE) != 0;
    request.immediate = ntohl(posted.ex.imm_data);
    read_destination(posted, request);

    // ibv_wr_set_inline_data leaves the flag out, and ibv_wr_set_sge_list may sum the lengths wrongly. So a length
    // without a list means inline data, and a list's length is never taken from the request.
    const bool is_inline = (posted.send_flags & IBV_SEND_INLINE) != 0 || wqe.dma.num_sge == 0;
    if (is_inline ? wqe.dma.length > capacity().max_inline_data
                  : wqe.dma.num_sge > std::max(capacity().max_send_sge, 1U)) {
        request.error = IBV_WC_LOC_QP_OP_ERR;
    } else if (is_inline) {
        request.inline_data.assign(data.begin(), data.begin() + wqe.dma.length);
    } else {
        request.list = read_list(data, wqe.dma.num_sge);
    }
    return request;
}

void UserQueuePair::read_destination(const rxe_send_wr& posted, SendRequest& request) const {
    if (request_.service == wire::Service::ud) {
        const AddressHandle* handle = context_.addresses.find(posted.wr.ud.ah_num - 1);
        if (handle == nullptr || handle->domain != request_.domain) {
            request.error = IBV_WC_LOC_QP_OP_ERR;
            return;
        }
        request.address = handle->address;
        request.remote_qp = Qpn{posted.wr.ud.remote_qpn & wire::kPsnMask};
        request.qkey = posted.wr.ud.remote_qkey;
    } else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.remote_address = posted.wr.atomic.remote_addr;
        request.rkey = posted.wr.atomic.rkey;
        request.compare_add = posted.wr.atomic.compare_add;
        request.swap = posted.wr.atomic.swap;
    } else {
        request.remote_address = posted.wr.rdma.remote_addr;
        request.rkey = posted.wr.rdma.rkey;
    }
}

std::optional<ReceiveRequest> UserQueuePair::take_receive() {
    const ByteView slot = receives_.take();
    if (slot.empty()) return std::nullopt;
    const auto wqe = read_head<rxe_recv_wqe>(slot, abi::kReceiveDataOffset);
    return ReceiveRequest{wqe.wr_id, read_list(slot.subspan(abi::kReceiveDataOffset),
                                               std::min(wqe.dma.num_sge, capacity().max_recv_sge))};
}

void UserQueuePair::complete_send(const Completion& completion, bool visible) {
    complete(sends_, *request_.send_completions, completion, visible);
}

void UserQueuePair::complete_receive(const Completion& completion) {
    complete(receives_, *request_.receive_completions, completion, true);
}

void UserQueuePair::complete(WorkRing& work, UserCompletionQueue& queue, const Completion& completion, bool visible) {
    work.completed = work.ring.after(work.completed);
    if (!visible) return;
    work.ring.set_consumer(work.completed);  // first, so that whoever sees the completion can post again
    if (!queue.add(qp_->number(), completion) && !std::exchange(overran_, true)) context_.unattended.insert(handle_);
}

}  // namespace fabemu
