// A host channel adapter with one port: its queue pairs and regions, and the sharing of its link among them.
#pragma once

#include <memory>
#include <unordered_map>

#include "dataplane/adapter/queue_pair.h"
#include "dataplane/engine/management_agent.h"
#include "dataplane/flow/ib_port.h"
#include "dataplane/wire/smp.h"

namespace fabemu {

/// Under the names that operators know from hardware.
struct TransportCounters {
    uint64_t duplicate_request = 0;
    uint64_t implied_nak_seq_err = 0;
    uint64_t local_ack_timeout_err = 0;
    uint64_t out_of_buffer = 0;
    uint64_t out_of_sequence = 0;
    uint64_t packet_seq_err = 0;
    uint64_t rnr_nak_retry_err = 0;
    uint64_t retransmits = 0;

    [[nodiscard]] std::vector<NamedCounter> named() const;
};

/// A subnet manager, which uses the adapter's QP0.
class SmpClient {
public:
    virtual ~SmpClient() = default;
    virtual void on_response(ByteSpan mad) = 0;
    virtual void on_timeout() = 0;
};

class Adapter final : public Node {
public:
    static constexpr uint32_t kMaxQueuePairs = 1U << 16;

    Adapter(Engine& engine, NodeIdentity identity, const LaneBuffers& buffers);

    [[nodiscard]] PortNumber port_count() const override { return 1; }
    IbPort& port(PortNumber /*number*/) override { return port_; }
    IbPort& port() { return port_; }
    [[nodiscard]] const IbPort& port() const { return port_; }
    [[nodiscard]] bool cuts_through() const override { return false; }
    [[nodiscard]] Time latency() const override { return Time::zero(); }
    void handle(const Event& event) override;

    [[nodiscard]] Lid lid() const { return port_.settings().lid; }
    [[nodiscard]] Gid gid() const { return make_gid(port_.settings().gid_prefix, guid()); }
    [[nodiscard]] uint32_t capabilities() const { return agent_.capabilities(); }
    RegionTable& regions() { return regions_; }
    TransportCounters& counters() { return counters_; }
    [[nodiscard]] const TransportCounters& counters() const { return counters_; }

    /// Null if the adapter has as many as it can hold. The domain and the owner must outlive the queue pair.
    QueuePair* create_queue_pair(wire::Service service, const ProtectionDomain& domain, QueuePairOwner& owner);
    void destroy_queue_pair(Qpn number) { queue_pairs_.erase(number); }
    [[nodiscard]] size_t queue_pair_count() const { return queue_pairs_.size(); }

    // For a subnet manager.
    void attach_manager(SmpClient* manager);
    void send_smp(const wire::Mad& directed);
    Timer& manager_timer() { return manager_timer_; }

    // For queue pairs.

    /// Gives the sender a turn, if it has something to send and is not waiting for one already.
    void schedule(Sender& sender);
    static void unschedule(Sender& sender);

    /// Sends an acknowledgement whose queue pair is going away.
    void adopt(const ibv_ah_attr& destination, PacketPtr packet);

    /// Work was scheduled from outside an event.
    void wake() { wake_timer_.set(now()); }

    static constexpr uint32_t timer_id(Qpn qp, QpTimer timer) { return raw(qp) << 2 | raw(timer); }

private:
    // The ids of the adapter's own timers lie below those of its first queue pair.
    enum OwnTimer : uint32_t { kWake, kManager, kLoopback };

    /// Packets to the adapter's own LID turn round inside it, at the link's rate.
    static constexpr unsigned kLoopbackLane = kDataVls;
    /// Where packets go whose SL has no VL, to be made and dropped.
    static constexpr unsigned kUnmappedLane = 0;

    struct Lane {
        [[nodiscard]] bool idle() const { return adopted.empty() && acknowledging.empty() && sending.empty(); }

        IntrusiveQueue<Packet> adopted;
        IntrusiveQueue<Sender> acknowledging;
        IntrusiveQueue<Sender> sending;
        PacketPtr next;  // made ahead, since arbitration and credits need its size
    };
    class Lanes;

    void on_arrival(PacketPtr packet);
    void on_smp(PacketPtr smp, PortNumber arrival);
    void on_timer(uint32_t id);
    std::optional<Drop> deliver(Packet& packet);
    [[nodiscard]] unsigned lane_for(const ibv_ah_attr& destination) const;
    void prepare(unsigned lane);
    void serve();

    IbPort port_;
    std::array<Lane, kDataVls + 1> lanes_;
    VlMask busy_lanes_ = 0;  // with a sender waiting
    VlMask prepared_lanes_ = 0;
    RegionTable regions_;
    TransportCounters counters_;
    ManagementAgent agent_{*this, nullptr};
    SmpClient* manager_ = nullptr;
    Timer wake_timer_{*this, kWake};
    Timer manager_timer_{*this, kManager};
    Timer loopback_timer_{*this, kLoopback};
    IntrusiveQueue<Packet> own_smps_;
    Qpn last_qpn_{};
    std::unordered_map<Qpn, std::unique_ptr<QueuePair>> queue_pairs_;
};

}  // namespace fabemu
