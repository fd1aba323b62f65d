// A function for each attribute. A request with a component that we would have to ignore is refused.
#include "control/sm/subnet_administrator.h"

namespace fabemu {
namespace {

namespace smp = wire::smp;
using wire::get;
using wire::MemberRecord;
using wire::PathRecord;

constexpr uint64_t kPathComponents = PathRecord::kServiceId | PathRecord::kDgid | PathRecord::kSgid |
                                     PathRecord::kDlid | PathRecord::kSlid | PathRecord::kTrafficClass |
                                     PathRecord::kReversible | PathRecord::kPathCount | PathRecord::kPkey;

constexpr uint64_t kMemberKey =
    UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
constexpr uint64_t kMemberComponents = kMemberKey | UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_PKEY |
                                       UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL |
                                       UMAD_SA_MCM_COMP_MASK_TCLASS;

bool is_default(uint16_t pkey) {
    return (pkey | 0x8000) == kDefaultPkey;  // the top bit is membership
}

}  // namespace

SubnetAdministrator::SubnetAdministrator(Adapter& adapter, const SubnetMap& map, MulticastGroups& groups,
                                         std::function<void()> on_groups_changed)
    : services_(adapter.services()), map_(map), groups_(groups), on_groups_changed_(std::move(on_groups_changed)) {
    services_.set_agent(UMAD_CLASS_SUBN_ADM, [this](const Request& request) { on_request(request); });
}

SubnetAdministrator::Answer SubnetAdministrator::answer_to(const Request& request, uint16_t status) {
    return {request.sender, request.headers.deth.source, wire::sa::response(request.mad, status)};
}

void SubnetAdministrator::on_request(const Request& request) {
    using Handler = void (SubnetAdministrator::*)(const Request&);
    struct Service {
        uint16_t attribute;
        uint8_t method;
        Handler handler;
    };
    static constexpr std::array<Service, 3> kServices{{
        {UMAD_SA_ATTR_PATH_REC, UMAD_METHOD_GET, &SubnetAdministrator::get_path},
        {UMAD_SA_ATTR_MCMEMBER_REC, UMAD_METHOD_SET, &SubnetAdministrator::change_membership},
        {UMAD_SA_ATTR_MCMEMBER_REC, UMAD_SA_METHOD_DELETE, &SubnetAdministrator::change_membership},
    }};

    const auto method = get(request.mad, smp::kMethod);
    if ((method & UMAD_METHOD_RESP_MASK) != 0) return;
    if (get(request.mad, smp::kBaseVersion) != 1 || get(request.mad, smp::kClassVersion) != UMAD_SA_CLASS_VERSION)
        return send(answer_to(request, UMAD_STATUS_BAD_VERSION));
    for (const Service& service : kServices) {
        if (service.attribute == get(request.mad, smp::kAttribute) && service.method == method)
            return (this->*service.handler)(request);
    }
    send(answer_to(request, UMAD_STATUS_ATTR_NOT_SUPPORTED));
}

void SubnetAdministrator::get_path(const Request& request) {
    const PathRecord wanted = PathRecord::parse(request.mad);
    const uint64_t components = get(request.mad, wire::sa::kComponents);
    const auto has = [&](uint64_t any_of) { return (components & any_of) != 0; };
    if (has(~kPathComponents)) return refuse(request, UMAD_SA_STATUS_REQ_INVALID);
    if (!has(PathRecord::kSgid | PathRecord::kSlid) || !has(PathRecord::kDgid | PathRecord::kDlid))
        return refuse(request, UMAD_SA_STATUS_INSUF_COMPS);

    const auto from = has(PathRecord::kSgid) ? map_.find(wanted.sgid) : map_.find(wanted.slid);
    const auto to = has(PathRecord::kDgid) ? map_.find(wanted.dgid) : map_.find(wanted.dlid);
    if ((!from && has(PathRecord::kSgid)) || (!to && has(PathRecord::kDgid)))
        return refuse(request, UMAD_SA_STATUS_INVALID_GID);
    const auto properties = from && to ? map_.path(*from, *to) : std::nullopt;
    if (!properties || (has(PathRecord::kPkey) && !is_default(wanted.pkey)))
        return refuse(request, UMAD_SA_STATUS_NO_RECORDS);

    PathRecord path{
        *properties, wanted.service_id, map_.gid_of(*to), map_.gid_of(*from), map_.lid_of(*to), map_.lid_of(*from),
        true};
    if (has(PathRecord::kTrafficClass)) path.traffic_class = wanted.traffic_class;
    Answer answer = answer_to(request, UMAD_STATUS_SUCCESS);
    path.emit(answer.mad);
    send(answer);
}

void SubnetAdministrator::change_membership(const Request& request) {
    MemberRecord record = MemberRecord::parse(request.mad);
    const uint64_t components = get(request.mad, wire::sa::kComponents);
    if ((components & kMemberKey) != kMemberKey) return refuse(request, UMAD_SA_STATUS_INSUF_COMPS);
    const Lid requester = request.headers.lrh.slid;
    const auto port = map_.find(record.port_gid);
    const bool in_partition = (components & UMAD_SA_MCM_COMP_MASK_PKEY) == 0 || is_default(record.pkey);
    if ((components & ~kMemberComponents) != 0 || !in_partition || !port || map_.lid_of(*port) != requester)
        return refuse(request, UMAD_SA_STATUS_REQ_INVALID);

    const bool joins = get(request.mad, smp::kMethod) == UMAD_METHOD_SET;
    if (const uint8_t code = joins ? groups_.join(record, components) : groups_.leave(record))
        return refuse(request, code);
    Answer answer = answer_to(request, UMAD_STATUS_SUCCESS);
    record.emit(answer.mad);
    if (joins) {
        unplanned_[{requester, get(request.mad, smp::kTransaction)}] = answer;
    } else {
        send(answer);
    }
    on_groups_changed_();
}

void SubnetAdministrator::on_trees_programmed(bool in_place) {
    if (!in_place) on_trees_planned();
    for (const auto& entry : std::exchange(planned_, {})) {
        if (in_place) send(entry.second);
    }
}

}  // namespace fabemu
