// Datagrams to and from QP1.
#include "dataplane/adapter/general_services.h"

#include "dataplane/adapter/adapter.h"

namespace fabemu {

void GeneralServices::Alarm::set(Time when, std::function<void()> action) {
    cancel();
    when = std::max(when, services_.adapter_.now());
    action_ = std::move(action);
    place_ = services_.alarms_.emplace(when, this);
    services_.timer_.set_no_later_than(when);
}

void GeneralServices::Alarm::cancel() {
    if (const auto place = std::exchange(place_, std::nullopt)) services_.alarms_.erase(*place);
    if (services_.alarms_.empty()) services_.timer_.cancel();
}

GeneralServices::GeneralServices(Adapter& adapter, uint32_t timer_id) : adapter_(adapter), timer_(adapter, timer_id) {}

void GeneralServices::set_agent(uint8_t management_class, Agent agent) {
    if (agent) {
        agents_[management_class] = std::move(agent);
    } else {
        agents_.erase(management_class);
    }
}

void GeneralServices::send(const ibv_ah_attr& to, const wire::Mad& mad, Qpn destination) {
    PacketPtr packet = adapter_.new_packet(to, kNumber, destination, IBV_OPCODE_UD_SEND_ONLY);
    packet->headers.bth.psn = psn_++ & wire::kPsnMask;
    packet->headers.deth = {kQkey, kNumber};
    Buffer payload = adapter_.engine().buffers().allocate();
    std::copy(mad.begin(), mad.end(), payload.get());
    packet->set_payload(wire::kMadSize, std::move(payload));
    adapter_.adopt(to, std::move(packet));
}

std::optional<Drop> GeneralServices::receive(const Packet& packet) {
    const wire::Headers& headers = packet.headers;
    if (wire::service_of(headers.bth.opcode) != wire::Service::ud) return Drop::no_queue_pair;
    if (headers.deth.qkey != kQkey) return Drop::wrong_qkey;
    if (packet.bytes().size() != wire::kMadSize) return Drop::bad_smp;
    wire::Mad mad;
    std::copy_n(packet.bytes().begin(), mad.size(), mad.begin());
    const auto management_class = wire::get<uint8_t>(mad, wire::smp::kClass);
    const bool is_response = (wire::get(mad, wire::smp::kMethod) & UMAD_METHOD_RESP_MASK) != 0;
    const auto& takers = is_response && clients_.contains(management_class) ? clients_ : agents_;
    const auto agent = takers.find(management_class);
    if (agent == takers.end()) return Drop::no_receive;
    agent->second({mad, headers, adapter_.sender_of(headers)});
    return std::nullopt;
}

void GeneralServices::on_timer() {
    if (!timer_.expired()) return;
    while (!alarms_.empty() && alarms_.begin()->first <= adapter_.now()) {
        Alarm& alarm = *alarms_.begin()->second;
        const std::function<void()> action = std::move(alarm.action_);
        alarm.cancel();
        action();
    }
    if (!alarms_.empty()) timer_.set(alarms_.begin()->first);
}

}  // namespace fabemu
