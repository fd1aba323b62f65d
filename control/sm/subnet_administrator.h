// The subnet administrator, on QP1 of the manager's adapter. It answers from the manager's map.
#pragma once

#include "control/sm/multicast_groups.h"

namespace fabemu {

class SubnetAdministrator {
public:
    /// `on_groups_changed` asks the manager to program the trees.
    SubnetAdministrator(Adapter& adapter, const SubnetMap& map, MulticastGroups& groups,
                        std::function<void()> on_groups_changed);
    SubnetAdministrator(const SubnetAdministrator&) = delete;
    SubnetAdministrator& operator=(const SubnetAdministrator&) = delete;
    ~SubnetAdministrator() { services_.set_agent(UMAD_CLASS_SUBN_ADM, nullptr); }

    // A join is answered when a tree that was planned after it is in place. If that fails, the joiner asks again.
    void on_trees_planned() { planned_.merge(std::exchange(unplanned_, {})); }
    void on_trees_programmed(bool in_place);

private:
    using Request = GeneralServices::Received;

    struct Answer {
        ibv_ah_attr to;
        Qpn queue_pair;
        wire::Mad mad;
    };
    using Answers = std::map<std::pair<Lid, uint64_t>, Answer>;  // by requester and transaction

    static Answer answer_to(const Request& request, uint16_t status);
    void send(const Answer& answer) { services_.send(answer.to, answer.mad, answer.queue_pair); }
    void refuse(const Request& request, uint8_t code) { send(answer_to(request, wire::sa::status(code))); }

    void on_request(const Request& request);
    void get_path(const Request& request);
    void change_membership(const Request& request);

    GeneralServices& services_;
    const SubnetMap& map_;
    MulticastGroups& groups_;
    std::function<void()> on_groups_changed_;
    Answers unplanned_;
    Answers planned_;
};

}  // namespace fabemu
