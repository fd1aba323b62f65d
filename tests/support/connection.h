// Two queue pairs with memory, on either side of a switch, and the sequence chart of what passes between them.
#pragma once

#include <gmock/gmock.h>

#include <deque>

#include "tests/support/scenarios.h"

namespace fabemu::test {

constexpr uint32_t kMtu = 256;
constexpr uint32_t kQkey = 0x1234;
constexpr unsigned kAllAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

/// An application. Its addresses are offsets into `memory`.
class Side final : public QueuePairOwner, public HostMemory {
public:
    Side(Adapter& its_adapter, wire::Service service, uint8_t fill_seed);
    Side(const Side&) = delete;
    Side& operator=(const Side&) = delete;
    ~Side() override { adapter.destroy_queue_pair(qp->number()); }

    /// Takes the queue pair to RTS with `attributes`.
    void connect(const Side& peer);
    uint32_t add_region(uint64_t address, uint64_t length, unsigned access);

    /// A request between the same offsets here and at `peer`.
    [[nodiscard]] SendRequest request(ibv_wr_opcode opcode, const Side& peer, uint64_t offset, uint32_t length) const;
    void post(SendRequest request);
    void post_receive(uint64_t offset, uint32_t length) { receives.push_back({next_id++, {{offset, length, key}}}); }

    [[nodiscard]] std::vector<uint8_t> bytes(size_t offset, size_t length) const {
        return {&memory[offset], &memory[offset] + length};
    }
    [[nodiscard]] std::vector<ibv_wc_status> send_statuses() const;
    [[nodiscard]] std::vector<ibv_wc_status> receive_statuses() const;

    Adapter& adapter;
    std::vector<uint8_t> memory;
    bool memory_fails = false;
    bool dead = false;
    ProtectionDomain domain{this};
    uint32_t key;
    ibv_qp_attr attributes{};
    QueuePair* qp;
    uint64_t next_id = 0;
    std::deque<SendRequest> sends;
    std::deque<ReceiveRequest> receives;
    std::vector<Completion> sent;
    std::vector<Completion> received;
    std::vector<ibv_event_type> events;
    Time last_completion{};

private:
    std::optional<SendRequest> take_send() override;
    std::optional<ReceiveRequest> take_receive() override;
    void complete_send(const Completion& completion, bool visible) override;
    void complete_receive(const Completion& completion) override { received.push_back(completion); }
    void report(ibv_event_type event) override { events.push_back(event); }
    [[nodiscard]] bool vanished() const override { return dead; }
    bool read(std::span<const Extent> from, std::span<const ByteSpan> into) override;
    bool write(std::span<const Extent> to, std::span<const ByteView> from) override;
};

class Connection : private Tap {
public:
    explicit Connection(wire::Service service = wire::Service::rc, const Settings& settings = {});

    void connect();

    /// Until nothing is left to happen, or for `at_most` of fabric time.
    void settle(Time at_most = 100s);
    [[nodiscard]] Time now() const { return lab.run.now(); }

    /// Has the cable from a, or from b, lose the packets with these numbers.
    static std::function<bool(size_t)> numbers(std::vector<size_t> lost);

    Experiment lab;
    Side a;
    Side b;
    ScriptedLoss from_a;
    ScriptedLoss from_b;

    /// Such as "a write-first 0", "a write-last 1 ?" if it asks for an ACK, "b ack 1" or "b nak-sequence 1".
    std::vector<std::string> chart;

private:
    void on_packet(const Port& from, Time time, const Packet& packet) override;
};

}  // namespace fabemu::test
