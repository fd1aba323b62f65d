// A sweep. Requests are made a node at a time, since a large fabric's tables are hundreds of thousands of them.
#include "control/sm/subnet_manager.h"

#include <algorithm>

#include "control/topology/input_error.h"

namespace fabemu {
namespace {

using wire::get;
using wire::smp::Data;

// Changes abandon a sweep only for this long, or a link that flaps would keep any from ending.
constexpr Time kTimeToSettle = 2ms;

constexpr Time kFirstRetry = 1s;  // doubles each time
constexpr unsigned kMostRetries = 8;

}  // namespace

SubnetManager::SubnetManager(IbAdapter& adapter, const SubnetPolicy& policy)
    : adapter_(adapter),
      policy_(policy),
      window_(
          adapter, [this](bool drained) { return refill(drained); }, [this] { on_subnet_change(); }),
      administrator_(adapter, subnet_, groups_, [this] { on_groups_changed(); }) {}

void SubnetManager::sweep() {
    if (sweeping()) return;
    began_ = adapter_.now();
    start_sweep();
    window_.pump();
}

void SubnetManager::start_sweep() {
    phase_ = Phase::discover;
    changed_ = only_groups_ = false;
    retry_.cancel();
    window_.start_afresh();
    discovery_.emplace(window_);
}

// A sweep that is under way has a stale map, and would wait long for answers over a link that has gone.
void SubnetManager::on_subnet_change() {
    if (window_.sent() == 0) return;
    retries_ = 0;
    if (!sweeping()) return sweep();
    if (adapter_.now() - began_ < kTimeToSettle) {
        start_sweep();
        return window_.pump();
    }
    changed_ = true;
    window_.hurry();
}

// After a failure the map cannot be trusted.
void SubnetManager::on_groups_changed() {
    if (phase_ != Phase::idle) return;
    if (!window_.failures().empty()) return sweep();
    only_groups_ = true;
    enter(Phase::prune);
    window_.pump();
}

// What has answered is configured, whatever else has not, unless that leaves a switch half known.
bool SubnetManager::refill(bool drained) {
    if (phase_ == Phase::idle) return false;
    while (phase_ != Phase::idle) {
        if (phase_ != Phase::discover && next_node_ < subnet_.graph.size() && !window_.lost_a_needed_request()) {
            if (visit(next_node_++)) return true;
            continue;
        }
        if (!drained) return false;
        const bool goes_on = !window_.lost_a_needed_request() && (phase_ != Phase::discover || plan());
        const bool over = !goes_on || (only_groups_ && phase_ == Phase::graft);
        enter(over ? Phase::idle : static_cast<Phase>(raw(phase_) + 1));
    }
    return sweep_again();
}

bool SubnetManager::sweep_again() {
    if (changed_) {
        began_ = adapter_.now();
        start_sweep();
        return true;
    }
    if (!window_.failures().empty() && retries_ < kMostRetries)
        retry_.set(adapter_.now() + kFirstRetry * (1 << retries_++), [this] { sweep(); });
    return false;
}

void SubnetManager::enter(Phase phase) {
    phase_ = phase;
    next_node_ = 0;
    if (phase_ == Phase::idle) {
        const bool succeeded = !window_.lost_a_needed_request() && !subnet_.by_lid.empty();
        administrator_.on_trees_programmed(succeeded);
        only_groups_ = !changed_ && window_.failures().empty() && groups_.have_changed();
        if (only_groups_) phase_ = Phase::prune;
    }
    if (phase_ == Phase::prune) {
        multicast_.plan();
        administrator_.on_trees_planned();
    }
}

bool SubnetManager::plan() {
    static_cast<Subnet&>(subnet_) = discovery_->finish();
    multicast_.start_afresh();
    discovery_.reset();
    const Graph& graph = subnet_.graph;
    // What was a fat tree need not be one without some of its links, and must be routed all the same.
    const bool was_fat_tree = !subnet_.lids.empty() && policy_.routing == RoutingEngine::ftree;
    try {
        assign_lids();
        subnet_.routes = route(graph, was_fat_tree ? RoutingEngine::automatic : policy_.routing);
    } catch (const InputError& error) {
        subnet_.by_lid.clear();
        window_.failures().emplace_back(error.what());
        return false;
    }
    return true;
}

// A node that has a LID from an earlier manager keeps it if it can, and so do its connections.
void SubnetManager::assign_lids() {
    const Graph& graph = subnet_.graph;
    std::vector<bool> taken(raw(Lid::last_unicast) + 1);
    taken[raw(Lid::none)] = true;
    for (const auto& entry : subnet_.lids) taken[raw(entry.second)] = true;
    const auto give = [&](NodeIndex node, size_t lid) {
        if (lid < taken.size() && !taken[lid] && subnet_.lids.emplace(graph[node].guid, static_cast<Lid>(lid)).second)
            taken[lid] = true;
    };
    for (NodeIndex node = 0; node < graph.size(); ++node)
        give(node,
             get(port_info({node, graph[node].is_switch ? PortNumber{0} : PortNumber{1}}), wire::port_info::kLid));
    size_t next = 1;
    for (NodeIndex node = 0; node < graph.size(); ++node) {
        while (next < taken.size() && taken[next]) ++next;
        give(node, next);
        if (!subnet_.lids.contains(graph[node].guid)) throw InputError("the subnet has more nodes than LIDs");
    }
    subnet_.by_lid.assign(std::find(taken.rbegin(), taken.rend(), true).base() - taken.begin(), std::nullopt);
    for (NodeIndex node = 0; node < graph.size(); ++node) subnet_.by_lid[raw(subnet_.lid_of(node))] = node;
}

bool SubnetManager::visit(NodeIndex node) {
    if (phase_ == Phase::prune) return multicast_.prune(node);
    if (phase_ == Phase::graft) return multicast_.graft(node);
    if (phase_ != Phase::configure)
        return step_ports(node, phase_ == Phase::arm ? PortState::armed : PortState::active);
    configure_ports(node);
    if (subnet_.graph[node].is_switch) configure_forwarding(node);
    return true;
}

void SubnetManager::set(NodeIndex node, uint16_t attribute, uint32_t modifier, const Data& data) {
    window_.submit({subnet_.contacts[node].path, attribute, modifier, data, nullptr, subnet_.graph[node].is_switch});
}

void SubnetManager::set_port_info(Endpoint port, const Data& info) {
    window_.submit({subnet_.contacts[port.node].path, UMAD_SM_ATTR_PORT_INFO, port.port, info,
                    [this, port](ByteView now) { std::copy(now.begin(), now.end(), port_info(port).begin()); }});
}

void SubnetManager::configure_ports(NodeIndex node) {
    namespace field = wire::port_info;
    const GraphNode& found = subnet_.graph[node];
    for (PortNumber port = found.is_switch ? 0 : 1; port <= found.port_count(); ++port) {
        if (port != 0 && !found.peers[port]) continue;
        Data info = port_info({node, port});
        const Data& far = port == 0 ? info : port_info(*found.peers[port]);
        const auto agreed = [&](wire::Field cap) { return std::min(get(info, cap), get(far, cap)); };
        wire::set(info, field::kNeighborMtu, agreed(field::kMtuCap));
        wire::set(info, field::kOperationalVls,
                  std::min<uint64_t>(agreed(field::kVlCap), field::vls_code(policy_.vls)));
        wire::set(info, field::kVlHighLimit, policy_.arbitration.high_limit);
        wire::set(info, field::kState, 0);
        wire::set(info, field::kPhysicalState, 0);
        if (found.is_switch && port != 0) {
            wire::set(info, field::kHoqLife, policy_.hoq_life);
        } else {
            wire::set(info, field::kLid, subnet_.lid_of(node));
            wire::set(info, field::kSmLid, subnet_.lid_of(subnet_.manager));
            wire::set(info, field::kGidPrefix, kLinkLocalPrefix);
            wire::set(info, field::kSubnetTimeout, kSubnetTimeout);
        }
        set_port_info({node, port}, info);
        if (port != 0) configure_lanes(node, port);
    }

    Data lanes{};
    for (Sl sl = 0; sl < kServiceLevels; ++sl) wire::set(lanes, wire::sl_to_vl::lane(sl), policy_.sl_to_vl[sl]);
    set(node, UMAD_SM_ATTR_SLVL_TABLE, found.is_switch ? wire::sl_to_vl::kAllInputs | wire::sl_to_vl::kAllOutputs : 0,
        lanes);
}

void SubnetManager::configure_lanes(NodeIndex node, PortNumber port) {
    namespace field = wire::vl_arbitration;
    for (const uint32_t block : {field::kLowBlock, field::kHighBlock}) {
        const auto& table = block == field::kLowBlock ? policy_.arbitration.low : policy_.arbitration.high;
        Data data{};
        for (unsigned i = 0; i < WeightTable::kEntries; ++i) {
            wire::set(data, field::lane(i), table[i].vl);
            wire::set(data, field::weight(i), table[i].weight);
        }
        set(node, UMAD_SM_ATTR_VL_ARB_TABLE, block << 16 | port, data);
    }
}

void SubnetManager::configure_forwarding(NodeIndex node) {
    const Graph& graph = subnet_.graph;
    const size_t top = subnet_.by_lid.size() - 1;
    Data block{};
    for (size_t first = 0; first <= top; first += block.size()) {
        for (size_t lid = first; lid < first + block.size(); ++lid) {
            block[lid - first] =
                lid <= top && subnet_.by_lid[lid] ? subnet_.routes.port(graph[node], *subnet_.by_lid[lid]) : kNoPort;
        }
        set(node, UMAD_SM_ATTR_LINEAR_FT, static_cast<uint32_t>(first / block.size()), block);
    }
    Data info{};
    wire::set(info, wire::switch_info::kLinearTop, top);
    set(node, UMAD_SM_ATTR_SWITCH_INFO, 0, info);
}

bool SubnetManager::step_ports(NodeIndex node, PortState to) {
    namespace field = wire::port_info;
    const GraphNode& found = subnet_.graph[node];
    bool any = false;
    for (PortNumber port = 1; port <= found.port_count(); ++port) {
        Data info = port_info({node, port});
        if (!found.peers[port] || get(info, field::kState) + 1 != raw(to)) continue;
        wire::set(info, field::kState, to);
        wire::set(info, field::kPhysicalState, 0);
        set_port_info({node, port}, info);
        any = true;
    }
    return any;
}

}  // namespace fabemu
