// An unreliable datagram (UD) queue pair: a packet for each message, to any address, without acknowledgement.
#pragma once

#include "dataplane/adapter/queue_pair.h"
#include "dataplane/adapter/send_work.h"

namespace fabemu {

class DatagramQueuePair final : public QueuePair, private Sender {
public:
    explicit DatagramQueuePair(const Parts& parts) : QueuePair(parts, wire::Service::ud) {}
    ~DatagramQueuePair() override;

    std::optional<Drop> receive(Packet& packet) override;
    [[nodiscard]] std::optional<Peer> busy_with() const override {
        return work_ && !work_->failed() ? std::optional(Peer{work_->request.address, work_->request.remote_qp})
                                         : std::nullopt;
    }

private:
    void on_transition(ibv_qp_state from) override;
    void flush_taken() override;
    void schedule_sends() override;

    const ibv_ah_attr* destination() override;
    PacketPtr next_packet() override;

    ibv_wc_status place(Packet& packet, const ReceiveRequest& request);

    std::optional<SendWork> work_;
    uint64_t psn_ = 0;
};

}  // namespace fabemu
