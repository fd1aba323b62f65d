// The receiving half of a reliable connection: checks each request, carries it out, and says what to answer.
#pragma once

#include "dataplane/adapter/response_queue.h"

namespace fabemu {

class Responder {
public:
    Responder(QueuePair& qp, ResponseQueue& responses) : qp_(qp), responses_(responses) {}

    void start() { expected_ = qp_.attributes().rq_psn + uint64_t{wire::kPsnMask} + 1; }
    void receive(Packet& request);
    void flush();
    void clear();

private:
    enum class Verdict : uint8_t {
        ok,
        receiver_not_ready,
        invalid_request,
        access_violation,
        receive_too_short,
        receive_not_writable,
    };

    Verdict process(Packet& request);
    [[nodiscard]] Verdict check_opcode_sequence(const Packet& request) const;
    [[nodiscard]] Verdict check_permission(const Packet& request) const;
    [[nodiscard]] Verdict check_length(const Packet& request) const;
    [[nodiscard]] Verdict check_remote_key(const Packet& request) const;
    Verdict claim_receive(const Packet& request);
    Verdict place(Packet& request);
    Verdict execute_read(const Packet& request);
    Verdict execute_atomic(const Packet& request);

    void refuse(Verdict verdict);
    void on_duplicate(const Packet& request, uint64_t psn);
    void on_gap();
    void acknowledge(uint64_t psn, uint8_t syndrome);
    [[nodiscard]] wire::Aeth positive() const { return {wire::Aeth::kNoCredits, msn_}; }

    QueuePair& qp_;
    ResponseQueue& responses_;
    uint64_t expected_ = 0;  // counts on past 2^24, from high enough for any duplicate to lie below it
    uint32_t msn_ = 0;
    bool nak_sent_ = false;  // then all is ignored until the expected packet comes

    // The message in progress.
    wire::Operation operation_ = wire::Operation::unknown;
    uint64_t first_psn_ = 0;
    uint64_t offset_ = 0;
    Sge target_;
    std::optional<ReceiveRequest> receive_;
    Scatter scatter_;

    std::vector<Response> recent_atomics_;  // an atomic that is repeated must not be carried out again
};

}  // namespace fabemu
