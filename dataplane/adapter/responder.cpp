// The responder's chain of checks, and the one place where an error becomes a NAK, a completion and an event.
#include "dataplane/adapter/responder.h"

#include <algorithm>

#include "dataplane/adapter/adapter.h"
#include "dataplane/adapter/send_work.h"

namespace fabemu {
namespace {

using wire::Aeth;
using wire::Operation;

constexpr uint32_t kAtomicSize = sizeof(uint64_t);

unsigned access_needed(Operation operation) {
    switch (operation) {
        case Operation::write: return IBV_ACCESS_REMOTE_WRITE;
        case Operation::read: return IBV_ACCESS_REMOTE_READ;
        case Operation::compare_swap:
        case Operation::fetch_add: return IBV_ACCESS_REMOTE_ATOMIC;
        default: return 0;
    }
}

bool is_atomic(const wire::Headers& headers) {
    return headers.info().has(wire::kAtomicEth);
}

Sge remote_range(const wire::Headers& headers) {
    return {headers.reth.address, is_atomic(headers) ? kAtomicSize : headers.reth.length, headers.reth.rkey};
}

constexpr uint8_t nak(Aeth::Nak code) {
    return uint8_t{Aeth::kNak} | code;
}

}  // namespace

void Responder::receive(Packet& request) {
    // Half of the number space lies ahead of the expected PSN, and half behind.
    const uint64_t ahead = (request.headers.bth.psn - expected_) & wire::kPsnMask;
    if (ahead > wire::kPsnMask / 2) return on_duplicate(request, expected_ + ahead - wire::kPsnMask - 1);
    if (ahead != 0) return on_gap();

    nak_sent_ = false;
    if (const Verdict verdict = process(request); verdict != Verdict::ok) refuse(verdict);
}

Responder::Verdict Responder::process(Packet& request) {
    for (const auto check : {&Responder::check_opcode_sequence, &Responder::check_permission, &Responder::check_length,
                             &Responder::check_remote_key}) {
        if (const Verdict verdict = (this->*check)(request); verdict != Verdict::ok) return verdict;
    }
    if (request.headers.info().operation == Operation::read) return execute_read(request);
    if (is_atomic(request.headers)) return execute_atomic(request);
    const Verdict verdict = claim_receive(request);
    return verdict == Verdict::ok ? place(request) : verdict;
}

Responder::Verdict Responder::check_opcode_sequence(const Packet& request) const {
    const wire::OpcodeInfo& info = request.headers.info();
    return operation_ == (info.first() ? Operation::unknown : info.operation) ? Verdict::ok : Verdict::invalid_request;
}

Responder::Verdict Responder::check_permission(const Packet& request) const {
    const wire::OpcodeInfo& info = request.headers.info();
    const unsigned needed = access_needed(info.operation);
    if ((qp_.attributes().qp_access_flags & needed) != needed) return Verdict::invalid_request;
    const bool returns_data = !info.has(wire::kPayload);
    const bool too_many = returns_data && responses_.unanswered() >= qp_.attributes().max_dest_rd_atomic;
    return too_many ? Verdict::invalid_request : Verdict::ok;
}

Responder::Verdict Responder::check_length(const Packet& request) const {
    const wire::Headers& headers = request.headers;
    const wire::OpcodeInfo& info = headers.info();
    const uint32_t mtu = mtu_from_code(qp_.attributes().path_mtu);
    bool right = info.last() ? request.payload_size <= mtu : request.payload_size == mtu;
    if (info.operation == Operation::write) {
        const uint64_t left = info.first() ? headers.reth.length : target_.length - offset_;
        right = right && (info.last() ? request.payload_size == left : request.payload_size < left);
    }
    if (info.has(wire::kReth)) right = right && headers.reth.length <= kMaxMessageSize;
    if (is_atomic(headers)) right = right && headers.reth.address % kAtomicSize == 0;
    return right ? Verdict::ok : Verdict::invalid_request;
}

Responder::Verdict Responder::check_remote_key(const Packet& request) const {
    const wire::Headers& headers = request.headers;
    if (!headers.info().has(wire::kReth) && !is_atomic(headers)) return Verdict::ok;
    const Sge range = remote_range(headers);
    return qp_.dma().permits({&range, 1}, access_needed(headers.info().operation)) ? Verdict::ok
                                                                                   : Verdict::access_violation;
}

Responder::Verdict Responder::claim_receive(const Packet& request) {
    const wire::OpcodeInfo& info = request.headers.info();
    const bool is_send = info.operation == Operation::send;
    if (!receive_ &&
        (is_send ? info.first() : info.has(wire::kImmediate))) {  // a SEND that starts again keeps its receive
        receive_ = qp_.owner().take_receive();
        if (!receive_) return Verdict::receiver_not_ready;
    }
    if (is_send && (info.first() ? 0 : offset_) + request.payload_size > total_length(receive_->list)) {
        return Verdict::receive_too_short;
    }
    return Verdict::ok;
}

Responder::Verdict Responder::place(Packet& request) {
    const wire::Headers& headers = request.headers;
    const wire::OpcodeInfo& info = headers.info();
    const bool is_send = info.operation == Operation::send;
    if (info.first()) {
        offset_ = 0;
        first_psn_ = expected_;
        target_ = remote_range(headers);
    }
    const std::span<const Sge> list =
        is_send ? std::span<const Sge>(receive_->list) : std::span<const Sge>(&target_, 1);
    const unsigned access = is_send ? IBV_ACCESS_LOCAL_WRITE : IBV_ACCESS_REMOTE_WRITE;
    // Data is in memory before an acknowledgement or a completion can say so.
    if (!scatter_.add(qp_.dma(), list, offset_, std::move(request.payload), request.payload_size, access) ||
        ((info.last() || headers.bth.ack_request) && !scatter_.flush(qp_.dma()))) {
        return is_send ? Verdict::receive_not_writable : Verdict::access_violation;
    }
    offset_ += request.payload_size;
    // With go-back-0 nothing of a message is safe before its end.
    qp_.count_received(!qp_.adapter().goes_back_to_0() ? request.payload_size
                       : info.last()                   ? static_cast<uint32_t>(offset_)
                                                       : 0);
    operation_ = info.last() ? Operation::unknown : info.operation;
    if (info.last()) ++msn_;

    if (info.last() && receive_) {
        Completion done{receive_->id, IBV_WC_SUCCESS, is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                        static_cast<uint32_t>(offset_)};
        if (info.has(wire::kImmediate)) done.immediate = headers.immediate;
        done.solicited = headers.bth.solicited;
        done.source_qp = Qpn{qp_.attributes().dest_qp_num};
        done.source_lid = headers.lrh.slid;
        done.sl = headers.lrh.sl;
        receive_.reset();
        qp_.owner().complete_receive(done);
    }
    if (headers.bth.ack_request) acknowledge(expected_, Aeth::kNoCredits);
    ++expected_;
    return Verdict::ok;
}

Responder::Verdict Responder::execute_read(const Packet& request) {
    ++msn_;
    responses_.add({Operation::read_response, expected_, positive(), remote_range(request.headers)});
    expected_ += packets_for(request.headers.reth.length, qp_.attributes().path_mtu);
    return Verdict::ok;
}

// Nothing else of the fabric runs between the read and the write, which makes it atomic among adapters.
Responder::Verdict Responder::execute_atomic(const Packet& request) {
    const wire::Headers& headers = request.headers;
    const Dma& dma = qp_.dma();
    uint64_t original = 0;
    if (HostMemory* memory = dma.domain.memory) {
        const Extent word{dma.regions.translate(dma.domain, remote_range(headers), 0).value(), kAtomicSize};
        const ByteSpan into(reinterpret_cast<uint8_t*>(&original), kAtomicSize);
        if (!memory->read({&word, 1}, {&into, 1})) return Verdict::access_violation;

        const bool adds = headers.info().operation == Operation::fetch_add;
        const uint64_t result = adds ? original + headers.atomic.value : headers.atomic.value;
        const ByteView from(reinterpret_cast<const uint8_t*>(&result), kAtomicSize);
        if ((adds || original == headers.atomic.compare) && !memory->write({&word, 1}, {&from, 1})) {
            return Verdict::access_violation;
        }
    }
    ++msn_;
    if (recent_atomics_.size() == kMaxReadsInFlight) recent_atomics_.erase(recent_atomics_.begin());
    responses_.add(
        recent_atomics_.emplace_back(Response{Operation::atomic_ack, expected_++, positive(), {}, original}));
    return Verdict::ok;
}

void Responder::refuse(Verdict verdict) {
    if (verdict == Verdict::receiver_not_ready) {
        ++qp_.adapter().counters().out_of_buffer;
        nak_sent_ = true;
        return acknowledge(expected_, uint8_t{Aeth::kRnrNak} | qp_.attributes().min_rnr_timer);
    }

    if (qp_.dma().owner_is_dead()) return qp_.fail();

    struct Outcome {
        Aeth::Nak nak;
        ibv_wc_status completion;  // if a receive is in use
        ibv_event_type event;      // otherwise
    };
    const Outcome outcome = [verdict]() -> Outcome {
        switch (verdict) {
            case Verdict::access_violation: return {Aeth::kAccessError, IBV_WC_LOC_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR};
            case Verdict::receive_too_short: return {Aeth::kInvalidRequest, IBV_WC_LOC_LEN_ERR, IBV_EVENT_QP_REQ_ERR};
            case Verdict::receive_not_writable:
                return {Aeth::kOperationalError, IBV_WC_LOC_PROT_ERR, IBV_EVENT_QP_FATAL};
            default: return {Aeth::kInvalidRequest, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR};
        }
    }();
    acknowledge(expected_, nak(outcome.nak));
    if (const auto receive = std::exchange(receive_, std::nullopt)) {
        qp_.owner().complete_receive({receive->id, outcome.completion, IBV_WC_RECV});
    } else {
        qp_.owner().report(outcome.event);
    }
    qp_.fail();
}

void Responder::on_duplicate(const Packet& request, uint64_t psn) {
    const wire::Headers& headers = request.headers;
    ++qp_.adapter().counters().duplicate_request;
    if (headers.info().operation == Operation::read) {
        // Reading again does no harm. The key is checked as the response is made.
        responses_.drop_from(psn);
        if (check_permission(request) == Verdict::ok && check_length(request) == Verdict::ok) {
            responses_.add({Operation::read_response, psn, positive(), remote_range(headers), 0, 0, true});
        }
    } else if (is_atomic(headers)) {
        const auto saved = std::find_if(recent_atomics_.begin(), recent_atomics_.end(),
                                        [psn](const Response& response) { return response.psn == psn; });
        if (saved == recent_atomics_.end()) return;
        responses_.drop_from(psn);
        saved->replay = true;
        responses_.add(*saved);
    } else if (headers.bth.ack_request) {
        if (!scatter_.flush(qp_.dma())) {
            return refuse(receive_ ? Verdict::receive_not_writable : Verdict::access_violation);
        }
        acknowledge(expected_ - 1, Aeth::kNoCredits);
    }
}

void Responder::on_gap() {
    if (std::exchange(nak_sent_, true)) return;
    ++qp_.adapter().counters().out_of_sequence;
    acknowledge(expected_, nak(Aeth::kSequenceError));
    if (qp_.adapter().goes_back_to_0() && operation_ != Operation::unknown) {
        expected_ = first_psn_;
        operation_ = Operation::unknown;
        scatter_.clear();
    }
}

void Responder::acknowledge(uint64_t psn, uint8_t syndrome) {
    responses_.add({Operation::ack, psn, {syndrome, msn_}});
}

void Responder::flush() {
    if (receive_) qp_.owner().complete_receive({receive_->id, IBV_WC_WR_FLUSH_ERR, IBV_WC_RECV});
    clear();
}

void Responder::clear() {
    msn_ = 0;
    nak_sent_ = false;
    operation_ = Operation::unknown;
    receive_.reset();
    scatter_.clear();
    recent_atomics_.clear();
}

}  // namespace fabemu
