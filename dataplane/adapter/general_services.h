// An adapter's QP1: the management datagrams of every class but subnet management, and their agents' alarms.
#pragma once

#include <infiniband/verbs.h>

#include <functional>
#include <map>

#include "dataplane/engine/counters.h"
#include "dataplane/engine/node.h"
#include "dataplane/engine/packet.h"
#include "dataplane/wire/smp.h"

namespace fabemu {

class Adapter;

class GeneralServices {
public:
    static constexpr Qpn kNumber{1};
    static constexpr uint32_t kQkey = 0x8001'0000;

    struct Received {
        const wire::Mad& mad;
        const wire::Headers& headers;
        ibv_ah_attr sender;  ///< where an answer goes
    };
    using Agent = std::function<void(const Received&)>;

    /// Calls a function at a fabric time, unless it is cancelled, set again or destroyed first.
    /// The function may destroy the alarm.
    class Alarm {
    public:
        explicit Alarm(GeneralServices& services) : services_(services) {}
        Alarm(const Alarm&) = delete;
        Alarm& operator=(const Alarm&) = delete;
        ~Alarm() { cancel(); }

        void set(Time when, std::function<void()> action);
        void cancel();

    private:
        friend class GeneralServices;

        GeneralServices& services_;
        std::function<void()> action_;
        std::optional<std::multimap<Time, Alarm*>::iterator> place_;
    };

    GeneralServices(Adapter& adapter, uint32_t timer_id);

    /// A management class has one agent. An empty function removes it.
    void set_agent(uint8_t management_class, Agent agent);

    /// Takes the responses of a class, so that its agent has only the requests.
    void set_client(uint8_t management_class, Agent client) { clients_[management_class] = std::move(client); }

    /// Like any datagram it may be lost. Nothing is delivered before this has returned, even to this adapter.
    void send(const ibv_ah_attr& to, const wire::Mad& mad, Qpn destination = kNumber);

    // For the adapter.
    std::optional<Drop> receive(const Packet& packet);
    void on_timer();

private:
    Adapter& adapter_;
    std::map<uint8_t, Agent> agents_;
    std::map<uint8_t, Agent> clients_;
    std::multimap<Time, Alarm*> alarms_;
    Timer timer_;
    uint32_t psn_ = 0;
};

}  // namespace fabemu
