// The `traffic` section: flows, and patterns that expand to flows.
#include <algorithm>
#include <unordered_set>

#include "control/scenario/sections.h"
#include "control/topology/quantity.h"
#include "dataplane/adapter/work.h"

namespace fabemu {
namespace {

void read_ip_fields(const Setting& entry, Scenario& scenario, FlowSpec& flow) {
    const size_t gids = gids_of(scenario.roce.adapters.gid_table, Station::none).size();
    flow.dscp = static_cast<uint8_t>(flow.sl % kPriorities * 8);
    flow.gid = static_cast<uint8_t>(gids - 1);
    flow.ttl = kDefaultTtl;
    if (const Setting* dscp = entry.find("dscp")) flow.dscp = static_cast<uint8_t>(dscp->integer(0, 63));
    if (const Setting* gid = entry.find("gid")) flow.gid = static_cast<uint8_t>(gid->integer(0, gids - 1));
    if (const Setting* ttl = entry.find("ttl")) flow.ttl = static_cast<uint8_t>(ttl->integer(1, 255));
    if (scenario.mode == Mode::ib) warn_of_no_effect(entry, {"dscp", "gid", "ttl"}, "in mode ib", scenario);
}

/// All that the flows of one entry have in common.
FlowSpec read_common(const Setting& entry, Scenario& scenario) {
    FlowSpec flow;
    if (const Setting* transport = entry.find("transport")) {
        flow.transport = transport->choice({"rc", "ud"}) == 0 ? wire::Service::rc : wire::Service::ud;
    }
    if (const Setting* size = entry.find("size")) flow.size = size->parse(parse_size);
    if (const Setting* rate = entry.find("rate")) flow.rate = rate->parse(parse_rate);
    if (const Setting* sl = entry.find("sl")) flow.sl = static_cast<Sl>(sl->integer(0, kServiceLevels - 1));
    if (const Setting* start = entry.find("start")) flow.start = start->parse(parse_time);
    if (const Setting* message = entry.find("message")) {
        flow.message = message->parse(parse_size);
        const bool datagram = flow.transport == wire::Service::ud;
        if (flow.message->count == 0 || flow.message->count > (datagram ? kMaxMtu : kMaxMessageSize)) {
            message->fail(datagram ? "a datagram holds from 1B to the MTU" : "must be from 1B to 1GiB");
        }
    }
    if (const Setting* timeout = entry.find("timeout")) flow.timeout = static_cast<uint8_t>(timeout->integer(0, 31));
    if (const Setting* retries = entry.find("retries")) flow.retries = static_cast<uint8_t>(retries->integer(0, 7));
    for (const char* key : {"timeout", "retries"}) {
        const Setting* given = entry.find(key);
        if (given != nullptr && flow.transport == wire::Service::ud) given->fail("datagrams are never sent again");
    }
    read_ip_fields(entry, scenario, flow);
    if (scenario.mode == Mode::ib && !scenario.ib.embedded_manager)
        entry.fail("built-in traffic needs active ports, which ib.sm: none does not give");
    return flow;
}

std::vector<Pair> read_pairs(const Setting& entry, const Scenario& scenario, uint32_t place) {
    const Graph& graph = scenario.graph;
    const auto refuse = [&](const char* key, const char* why) {
        if (const Setting* given = entry.find(key)) given->fail(why);
    };
    const Setting* pattern = entry.find("pattern");
    if (pattern == nullptr) {
        refuse("hosts", "only a pattern has hosts; a flow has 'from' and 'to'");
        const Pair pair{read_adapter(entry.require("from"), graph), read_adapter(entry.require("to"), graph)};
        if (pair.from == pair.to) entry.fail(fmt::format("both ends of the flow are {}", graph[pair.from].name));
        return {pair};
    }

    refuse("from", "a pattern's senders are listed under 'hosts'");
    const Setting* hosts = entry.find("hosts");
    const std::vector<NodeIndex> members = hosts != nullptr ? read_adapters(*hosts, graph) : graph.adapters();
    std::vector<Pair> pairs;
    if (pattern->choice({"permutation", "incast"}) == 1) {
        pairs = incast(members, read_adapter(entry.require("to"), graph));
    } else {
        refuse("to", "a permutation picks its own destinations");
        if (members.size() > 1) pairs = permutation(members, scenario.seed, place);
    }
    if (pairs.empty()) entry.fail("the pattern needs at least two hosts");
    return pairs;
}

}  // namespace

void read_traffic(const Setting& traffic, Scenario& scenario) {
    std::unordered_set<std::string> names;
    uint32_t place = 0;
    for (const Setting& entry : traffic.items()) {
        if (const Setting* collective = entry.find("collective")) refuse_unsupported(*collective, "collectives");
        entry.allow_keys({"name", "from", "to", "pattern", "hosts", "size", "message", "start", "sl", "transport",
                          "rate", "timeout", "retries", "ttl", "dscp", "gid"});
        FlowSpec flow = read_common(entry, scenario);
        const Setting* name = entry.find("name");
        for (const Pair& pair : read_pairs(entry, scenario, place++)) {
            flow.from = pair.from;
            flow.to = pair.to;
            flow.name = fmt::format("{}-{}", scenario.graph[pair.from].name, scenario.graph[pair.to].name);
            if (name != nullptr)
                flow.name = read_name(*name) + (entry.find("pattern") != nullptr ? "-" + flow.name : "");
            if (!names.insert(flow.name).second) {
                entry.fail(
                    fmt::format("there is a flow named {} already; give this entry a 'name' of its own", flow.name));
            }
            scenario.flows.push_back(flow);
        }
    }
}

}  // namespace fabemu
