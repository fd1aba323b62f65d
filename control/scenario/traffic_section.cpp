// The `traffic` section: flows, and the patterns and files that stand for many.
#include <algorithm>
#include <unordered_set>

#include "control/scenario/sections.h"
#include "control/topology/quantity.h"
#include "control/workload/flow_files.h"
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

void read_ib_fields(const Setting& entry, Scenario& scenario, FlowSpec& flow) {
    if (scenario.mode != Mode::ib) return warn_of_no_effect(entry, {"partition", "path"}, "in mode roce", scenario);
    if (!scenario.has_manager()) entry.fail("built-in traffic needs active ports, which ib.sm: none does not give");
    const SubnetPolicy& policy = scenario.ib.policy;
    if (const Setting* path = entry.find("path")) {
        flow.path = static_cast<uint8_t>(path->integer(0, UINT8_MAX));
        if (flow.path >> policy.lmc != 0)
            path->fail(fmt::format("with ib.lmc: {}, the last path is {}", policy.lmc, (1U << policy.lmc) - 1));
    }
    const Setting* name = entry.find("partition");
    if (name == nullptr) return;
    std::vector<std::string> names;
    for (const Partition& each : policy.partitions) names.push_back(lower_case(each.name));
    const Partition& partition = policy.partitions[name->choice(names)];
    flow.partition = partition.number;
    flow.sl = partition.sl;
}

/// All that the flows of one entry have in common.
FlowSpec read_common(const Setting& entry, Scenario& scenario) {
    FlowSpec flow;
    read_ib_fields(entry, scenario, flow);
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

std::vector<FlowSpec> read_listed_flows(const Setting& entry, Scenario& scenario) {
    for (const char* key : {"from", "to", "pattern", "hosts", "size", "sizes", "sl", "dscp"}) {
        if (const Setting* given = entry.find(key)) given->fail("the file under 'flows' gives this for each flow");
    }
    const FlowSpec common = read_common(entry, scenario);
    return read_named_file(entry.require("flows"), scenario,
                           [&](TextFile& file) { return read_flow_file(file, scenario.graph, common); });
}

std::vector<FlowSpec> read_flows(const Setting& entry, Scenario& scenario, uint32_t place) {
    if (entry.find("flows") != nullptr) return read_listed_flows(entry, scenario);
    FlowSpec flow = read_common(entry, scenario);
    std::optional<SizeDistribution> sizes;
    if (const Setting* name = entry.find("sizes")) {
        if (flow.size) name->fail("give either 'size' or 'sizes'");
        sizes = read_named_file(*name, scenario, [](TextFile& file) { return SizeDistribution(file); });
    }
    Random random(scenario.seed, kFirstSizeStream + place);
    std::vector<FlowSpec> flows;
    for (const Pair& pair : read_pairs(entry, scenario, place)) {
        flow.from = pair.from;
        flow.to = pair.to;
        if (sizes) flow.size = sizes->draw(random);
        flows.push_back(flow);
    }
    return flows;
}

// A receiver that is no member is allowed, to show what becomes of such traffic.
void check_membership(const Setting& partition, const std::vector<FlowSpec>& flows, const Scenario& scenario) {
    const auto tables = pkey_tables(scenario.graph, scenario.ib.managers.front().node, scenario.ib.policy.partitions);
    for (const FlowSpec& flow : flows) {
        if (!tables[flow.from].find(flow.partition))
            partition.fail(
                fmt::format("{} is no member, so it has no key to send with", scenario.graph[flow.from].name));
    }
}

}  // namespace

void read_traffic(const Setting& traffic, Scenario& scenario) {
    std::unordered_set<std::string> names;
    uint32_t place = 0;
    for (const Setting& entry : traffic.items()) {
        if (const Setting* collective = entry.find("collective")) refuse_unsupported(*collective, "collectives");
        entry.allow_keys({"name",    "from",      "to",    "pattern", "hosts",     "flows", "size",
                          "sizes",   "message",   "start", "sl",      "transport", "rate",  "timeout",
                          "retries", "partition", "path",  "ttl",     "dscp",      "gid"});
        std::vector<FlowSpec> flows = read_flows(entry, scenario, place++);
        if (const Setting* partition = entry.find("partition"); partition != nullptr && scenario.mode == Mode::ib)
            check_membership(*partition, flows, scenario);
        const Setting* name = entry.find("name");
        const bool listed = entry.find("flows") != nullptr;
        const bool many = listed || entry.find("pattern") != nullptr;
        size_t count = 0;
        for (FlowSpec& flow : flows) {
            flow.name = fmt::format("{}-{}", scenario.graph[flow.from].name, scenario.graph[flow.to].name);
            if (listed) flow.name += fmt::format("-{}", ++count);
            if (name != nullptr) flow.name = read_name(*name) + (many ? "-" + flow.name : "");
            if (!names.insert(flow.name).second) {
                entry.fail(
                    fmt::format("there is a flow named {} already; give this entry a 'name' of its own", flow.name));
            }
            scenario.flows.push_back(std::move(flow));
        }
    }
}

}  // namespace fabemu
