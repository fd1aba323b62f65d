// Walks along the routes, over the PortInfo that was last read.
#include "control/sm/subnet_map.h"

#include <algorithm>

namespace fabemu {
namespace {

using wire::get;

struct NamedRate {
    double gbps;
    ibv_rate code;
};

constexpr std::array<NamedRate, 23> kRates{{
    {2.5, IBV_RATE_2_5_GBPS}, {5, IBV_RATE_5_GBPS},     {10, IBV_RATE_10_GBPS},     {14, IBV_RATE_14_GBPS},
    {20, IBV_RATE_20_GBPS},   {25, IBV_RATE_25_GBPS},   {28, IBV_RATE_28_GBPS},     {30, IBV_RATE_30_GBPS},
    {40, IBV_RATE_40_GBPS},   {50, IBV_RATE_50_GBPS},   {56, IBV_RATE_56_GBPS},     {60, IBV_RATE_60_GBPS},
    {80, IBV_RATE_80_GBPS},   {100, IBV_RATE_100_GBPS}, {112, IBV_RATE_112_GBPS},   {120, IBV_RATE_120_GBPS},
    {168, IBV_RATE_168_GBPS}, {200, IBV_RATE_200_GBPS}, {300, IBV_RATE_300_GBPS},   {400, IBV_RATE_400_GBPS},
    {600, IBV_RATE_600_GBPS}, {800, IBV_RATE_800_GBPS}, {1200, IBV_RATE_1200_GBPS},
}};

/// 0 if the port has not said.
double nominal_gbps(ByteView info) {
    namespace field = wire::port_info;
    const auto* lane = std::find_if(kLaneSpeeds.begin(), kLaneSpeeds.end(), [&](const LaneSpeed& each) {
        return each.base_code == get(info, field::kSpeedActive) &&
               each.extended_code == get(info, field::kExtendedSpeedActive);
    });
    const auto* width = std::find_if(kLinkWidths.begin(), kLinkWidths.end(), [&](const LinkWidth& each) {
        return each.code == get(info, field::kWidthActive);
    });
    return lane != kLaneSpeeds.end() && width != kLinkWidths.end() ? lane->nominal_gbps * width->lanes : 0;
}

class Bottleneck {
public:
    explicit Bottleneck(const SubnetMap& map) : map_(map) {}

    void pass(Endpoint port) {
        const wire::smp::Data& info = map_.contacts[port.node].port_info[port.port];
        mtu_ = std::min(mtu_, get<uint8_t>(info, wire::port_info::kMtuCap));
        gbps_ = std::min(gbps_, nominal_gbps(info));
    }

    /// False if the route does not arrive.
    bool follow(NodeIndex from, NodeIndex to) {
        const Graph& graph = map_.graph;
        NodeIndex at = from;
        for (size_t hops = 0; at != to && hops < graph.size(); ++hops) {
            if (!graph[at].is_switch && at != from) return false;
            const PortNumber output = graph[at].is_switch ? map_.routes.port(graph[at], to) : 1;
            if (output > graph[at].port_count() || !graph[at].peers[output]) return false;
            pass({at, output});
            pass(graph.far_end({at, output}));
            at = graph.far_end({at, output}).node;
        }
        return at == to;
    }

    [[nodiscard]] wire::PathProperties properties() const {
        wire::PathProperties least;
        least.mtu = std::max<uint8_t>(mtu_, IBV_MTU_256);
        least.rate = kRates.front().code;
        for (const NamedRate& rate : kRates) {
            if (rate.gbps <= gbps_) least.rate = rate.code;
        }
        least.lifetime = kSubnetTimeout;
        return least;
    }

private:
    const SubnetMap& map_;
    uint8_t mtu_ = IBV_MTU_4096;
    double gbps_ = kRates.back().gbps;
};

}  // namespace

std::optional<NodeIndex> SubnetMap::find(Lid lid) const {
    return raw(lid) < by_lid.size() ? by_lid[raw(lid)] : std::nullopt;
}

std::optional<NodeIndex> SubnetMap::find(const Gid& gid) const {
    const auto found = lids.find(Guid{gid_form::half(gid, 1)});
    return is_link_local(gid) && found != lids.end() ? find(found->second) : std::nullopt;
}

std::optional<wire::PathProperties> SubnetMap::path(NodeIndex from, NodeIndex to) const {
    Bottleneck least(*this);
    if (from == to) least.pass({from, static_cast<PortNumber>(graph[from].is_switch ? 0 : 1)});
    if (!least.follow(from, to) || !least.follow(to, from)) return std::nullopt;
    return least.properties();
}

wire::PathProperties SubnetMap::narrowest() const {
    Bottleneck least(*this);
    for (const Link& link : graph.links()) {
        least.pass(link.a);
        least.pass(link.b);
    }
    return least.properties();
}

}  // namespace fabemu
