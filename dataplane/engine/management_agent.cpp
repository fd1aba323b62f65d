// Get and Set for each attribute.
#include "dataplane/engine/management_agent.h"

#include <algorithm>

#include "dataplane/engine/smp_routing.h"

namespace fabemu {

using wire::get;
using wire::set;

namespace {

constexpr uint16_t kOk = UMAD_STATUS_SUCCESS;
constexpr uint16_t kUnsupported = UMAD_STATUS_ATTR_NOT_SUPPORTED;
constexpr uint16_t kInvalid = UMAD_STATUS_INVALID_ATTR_VALUE;

void clear(ByteSpan data) {
    std::fill(data.begin(), data.end(), 0);
}

}  // namespace

void ManagementAgent::answer(Packet& smp, PortNumber arrival) {
    namespace field = wire::smp;
    const ByteSpan mad = smp.bytes();
    const auto method = get(mad, field::kMethod);
    Status status = UMAD_STATUS_METHOD_NOT_SUPPORTED;
    if (get(mad, field::kBaseVersion) != 1 || get(mad, field::kClassVersion) != 1) {
        status = UMAD_STATUS_BAD_VERSION;
    } else if (method == UMAD_METHOD_GET || method == UMAD_METHOD_SET) {
        status = dispatch(get<uint16_t>(mad, field::kAttribute),
                          {method == UMAD_METHOD_SET, get<uint32_t>(mad, field::kModifier), arrival, field::data(mad)});
    }
    set(mad, field::kMethod, UMAD_METHOD_GET_RESP);
    set(mad, field::kStatus, status);
    set(mad, field::kReturning, is_directed(smp));
    std::swap(smp.headers.lrh.dlid, smp.headers.lrh.slid);
}

uint32_t ManagementAgent::capabilities() const {
    namespace field = wire::port_info;
    return field::kHasSlMapping | field::kHasExtendedSpeeds | (hosts_manager_ ? field::kIsSm : 0);
}

ManagementAgent::Status ManagementAgent::dispatch(uint16_t attribute, const Request& request) {
    switch (attribute) {
        case UMAD_SM_ATTR_NODE_DESC: return node_description(request);
        case UMAD_SM_ATTR_NODE_INFO: return node_info(request);
        case UMAD_SM_ATTR_SWITCH_INFO: return switch_info(request);
        case UMAD_SM_ATTR_PORT_INFO: return port_info(request);
        case UMAD_SM_ATTR_LINEAR_FT: return forwarding_block(request);
        case UMAD_SM_ATTR_MCAST_FT: return multicast_block(request);
        case UMAD_SM_ATTR_SLVL_TABLE: return sl_to_vl(request);
        case UMAD_SM_ATTR_VL_ARB_TABLE: return vl_arbitration(request);
        default: return kUnsupported;
    }
}

Port* ManagementAgent::addressed_port(uint32_t number) {
    if (number > node_.port_count()) return nullptr;
    return &node_.port(table_ == nullptr ? 1 : static_cast<PortNumber>(number));
}

ManagementAgent::Status ManagementAgent::node_description(const Request& request) {
    if (request.is_set) return kUnsupported;
    clear(request.data);
    std::copy_n(node_.name().begin(), std::min(node_.name().size(), request.data.size()), request.data.begin());
    return kOk;
}

ManagementAgent::Status ManagementAgent::node_info(const Request& request) {
    namespace field = wire::node_info;
    if (request.is_set) return kUnsupported;
    const ByteSpan data = request.data;
    clear(data);
    set(data, field::kBaseVersion, 1);
    set(data, field::kClassVersion, 1);
    set(data, field::kType, table_ != nullptr ? field::kSwitch : field::kAdapter);
    set(data, field::kPorts, node_.port_count());
    for (const wire::Field guid : {field::kSystemGuid, field::kNodeGuid, field::kPortGuid})
        set(data, guid, node_.guid());
    set(data, field::kPartitionCap, 1);
    set(data, field::kLocalPort, request.arrival);
    set(data, field::kVendor, kVendorId);
    return kOk;
}

ManagementAgent::Status ManagementAgent::switch_info(const Request& request) {
    namespace field = wire::switch_info;
    if (table_ == nullptr) return kUnsupported;
    const auto top = get<Lid>(request.data, field::kLinearTop);
    const bool refused = request.is_set && top > Lid::last_unicast;
    if (request.is_set && !refused) table_->top = top;
    clear(request.data);
    set(request.data, field::kLinearCap, ForwardingTable::kCapacity);
    set(request.data, field::kMulticastCap, ForwardingTable::kMulticastCapacity);
    set(request.data, field::kLinearTop, table_->top);
    set(request.data, field::kOptimizedSlToVl, 1);
    return refused ? kInvalid : kOk;
}

ManagementAgent::Status ManagementAgent::port_info(const Request& request) {
    Port* port = addressed_port(request.modifier & 0xFF);
    if (port == nullptr) return kInvalid;
    const Status status = request.is_set ? set_port_info(*port, request.data) : kOk;
    get_port_info(*port, request);
    return status;
}

ManagementAgent::Status ManagementAgent::set_port_info(Port& port, ByteView data) {
    namespace field = wire::port_info;
    PortSettings& settings = port.settings();

    // Zero means "no change". Otherwise a manager moves a port one step, from Init to Armed or from Armed to Active.
    const auto state = get<uint8_t>(data, field::kState);
    const bool steps_up =
        state == raw(settings.state) + 1 && state >= raw(PortState::armed) && state <= raw(PortState::active);
    const auto vls = get<unsigned>(data, field::kOperationalVls);
    const auto mtu = get<unsigned>(data, field::kNeighborMtu);
    if (state != 0 && !steps_up) return kInvalid;
    if (vls > field::vls_code(port.vl_cap()) || mtu == 0 || mtu > mtu_code(port.link().mtu)) return kInvalid;

    if (is_end_port(port)) {
        if (get<Lid>(data, field::kLid) > Lid::last_unicast || get(data, field::kLmc) != 0) return kInvalid;
        settings.lid = get<Lid>(data, field::kLid);
        settings.sm_lid = get<Lid>(data, field::kSmLid);
        settings.gid_prefix = get(data, field::kGidPrefix);
        settings.subnet_timeout = get<uint8_t>(data, field::kSubnetTimeout);
    } else {
        settings.hoq_life = get<uint8_t>(data, field::kHoqLife);
    }
    settings.mtu = static_cast<uint16_t>(mtu_from_code(mtu));
    settings.arbitration.high_limit = get<uint8_t>(data, field::kVlHighLimit);
    if (vls != 0) settings.operational_vls = field::vls_from_code(vls);
    if (state != 0) settings.state = static_cast<PortState>(state);
    return kOk;
}

void ManagementAgent::get_port_info(const Port& port, const Request& request) {
    namespace field = wire::port_info;
    const PortSettings& settings = port.settings();
    const LinkSpeed& speed = port.link().speed;
    const ByteSpan data = request.data;
    clear(data);
    if (is_end_port(port)) {
        set(data, field::kGidPrefix, settings.gid_prefix);
        set(data, field::kLid, settings.lid);
        set(data, field::kSmLid, settings.sm_lid);
        set(data, field::kCapabilities, capabilities());
        set(data, field::kGuidCap, 1);
        set(data, field::kSubnetTimeout, settings.subnet_timeout);
    } else {
        set(data, field::kHoqLife, settings.hoq_life);
    }
    set(data, field::kLocalPort, request.arrival);
    set(data, field::kState, settings.state);
    set(data, field::kPhysicalState, settings.state == PortState::down ? field::kPolling : field::kLinkUp);

    // A port that supports a speed supports the slower ones too.
    const auto up_to = [](unsigned code) { return code == 0 ? 0 : code * 2 - 1; };
    set(data, field::kWidthActive, speed.width->code);
    set(data, field::kWidthEnabled, speed.width->code | 1);
    set(data, field::kWidthSupported, speed.width->code | 1);
    set(data, field::kSpeedActive, speed.lane->base_code);
    set(data, field::kSpeedEnabled, up_to(speed.lane->base_code));
    set(data, field::kSpeedSupported, up_to(speed.lane->base_code));
    set(data, field::kExtendedSpeedActive, speed.lane->extended_code);
    set(data, field::kExtendedSpeedEnabled, up_to(speed.lane->extended_code));
    set(data, field::kExtendedSpeedSupported, up_to(speed.lane->extended_code));

    set(data, field::kNeighborMtu, mtu_code(settings.mtu));
    set(data, field::kMtuCap, mtu_code(port.link().mtu));
    set(data, field::kVlCap, field::vls_code(port.vl_cap()));
    set(data, field::kOperationalVls, field::vls_code(settings.operational_vls));
    set(data, field::kVlHighLimit, settings.arbitration.high_limit);
    set(data, field::kArbitrationHighCap, WeightTable::kEntries);
    set(data, field::kArbitrationLowCap, WeightTable::kEntries);
}

ManagementAgent::Status ManagementAgent::forwarding_block(const Request& request) {
    if (table_ == nullptr) return kUnsupported;
    const size_t first = request.modifier * request.data.size();
    if (first >= ForwardingTable::kCapacity) return kInvalid;
    std::vector<PortNumber>& ports = table_->ports;
    if (request.is_set) {
        ports.resize(std::max(ports.size(), first + request.data.size()), kNoPort);
        std::copy(request.data.begin(), request.data.end(), &ports[first]);
    }
    for (size_t i = 0; i < request.data.size(); ++i)
        request.data[i] = first < ports.size() ? ports[first + i] : kNoPort;
    return kOk;
}

ManagementAgent::Status ManagementAgent::multicast_block(const Request& request) {
    namespace field = wire::multicast_block;
    if (table_ == nullptr) return kUnsupported;
    const size_t first = (request.modifier & field::kNumberMask) * field::kLids;
    const unsigned first_port = (request.modifier >> field::kPositionShift) * field::kPorts;
    if (first_port > node_.port_count()) return kInvalid;
    std::vector<PortSet>& groups = table_->groups;
    if (request.is_set) groups.resize(std::max(groups.size(), first + field::kLids));
    for (unsigned entry = 0; entry < field::kLids; ++entry) {
        const auto wanted = get<unsigned>(request.data, field::mask(entry));
        unsigned mask = 0;
        for (unsigned bit = 0; first < groups.size() && bit < field::kPorts; ++bit) {
            const unsigned port = first_port + bit;
            if (request.is_set) groups[first + entry][port] = (wanted >> bit & 1) != 0 && port <= node_.port_count();
            if (groups[first + entry][port]) mask |= 1U << bit;
        }
        set(request.data, field::mask(entry), mask);
    }
    return kOk;
}

ManagementAgent::Status ManagementAgent::sl_to_vl(const Request& request) {
    namespace field = wire::sl_to_vl;
    const uint32_t modifier = table_ != nullptr ? request.modifier : field::kAllInputs;
    const auto input = static_cast<PortNumber>(modifier >> 8);
    Port* output = addressed_port(modifier & 0xFF);
    if (output == nullptr || input > node_.port_count()) return kInvalid;

    if (request.is_set) {
        SlToVl lanes{};
        for (Sl sl = 0; sl < kServiceLevels; ++sl) lanes[sl] = get<Vl>(request.data, field::lane(sl));
        const bool all_outputs = (modifier & field::kAllOutputs) != 0;
        for (unsigned number = all_outputs ? 0 : output->number();
             number <= (all_outputs ? node_.port_count() : output->number()); ++number) {
            PortSettings& settings = addressed_port(number)->settings();
            if ((modifier & field::kAllInputs) != 0) {
                settings.sl_to_vl = lanes;
                settings.sl_to_vl_by_input.clear();
            } else {
                settings.sl_to_vl_by_input[input] = lanes;
            }
        }
    }
    clear(request.data);
    const SlToVl& lanes = output->settings().lanes_from(input);
    for (Sl sl = 0; sl < kServiceLevels; ++sl) set(request.data, field::lane(sl), lanes[sl]);
    return kOk;
}

ManagementAgent::Status ManagementAgent::vl_arbitration(const Request& request) {
    namespace field = wire::vl_arbitration;
    const uint32_t block = request.modifier >> 16;
    Port* port = addressed_port(request.modifier & 0xFF);
    if (port == nullptr || (block != field::kLowBlock && block != field::kHighBlock)) return kInvalid;

    VlArbitration& tables = port->settings().arbitration;
    WeightTable& table = block == field::kLowBlock ? tables.low : tables.high;
    for (unsigned i = 0; request.is_set && i < WeightTable::kEntries; ++i) {
        table.set(i, {get<Vl>(request.data, field::lane(i)), get<uint8_t>(request.data, field::weight(i))});
    }
    clear(request.data);
    for (unsigned i = 0; i < WeightTable::kEntries; ++i) {
        set(request.data, field::lane(i), table[i].vl);
        set(request.data, field::weight(i), table[i].weight);
    }
    return kOk;
}

}  // namespace fabemu
