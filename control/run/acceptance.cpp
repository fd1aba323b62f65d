// What is expected comes from the graph's rates and delays, by arithmetic.
#include "control/run/acceptance.h"

#include <fmt/format.h>

#include "control/planner/census.h"
#include "control/routing/switch_graph.h"
#include "control/run/health.h"
#include "control/scenario/traffic_defaults.h"
#include "control/topology/input_error.h"

namespace fabemu {
namespace {

using Verdict = AcceptanceItem::Verdict;

constexpr double kOfLinkRate = 0.9;
constexpr double kOfLatency = 1.2;

// The prediction leaves out latency, and the collisions of static routes, which interleaved ranks meet at every tier.
// One collision halves a rate.
constexpr double kOfPrediction = 0.45;
constexpr double kOfInterleaved = 0.25;

struct Interrupted {};

Verdict verdict_of(bool passes) {
    return passes ? Verdict::pass : Verdict::fail;
}

class Acceptance {
public:
    Acceptance(const Scenario& scenario, const AcceptanceOptions& options)
        : base_(scenario), graph_(base_.graph), tiers_(graph_), options_(options) {
        base_.flows.clear();
        base_.collectives.clear();
        base_.apps.clear();
        base_.captures.clear();
        base_.expectations.clear();
        base_.duration.reset();
        base_.warmup = {};
    }

    void run() {
        check_links_and_paths();
        check_rails();
        check_scaling();
        check_reduction();
        check_failover();
    }

private:
    void with_run(const Scenario& scenario, const std::function<void(const Run&)>& look) const {
        HeapBufferPool buffers;
        Run run(scenario, buffers, {.divided_from = kLargeFabric});
        if (!options_.drive(run)) throw Interrupted();
        look(run);
    }

    void skip(const char* section, const std::string& name, const std::string& why) const {
        options_.on_item({section, name, Verdict::skipped, {}, {}, "", why});
    }

    [[nodiscard]] FlowSpec flow_between(NodeIndex from, NodeIndex to, uint64_t bytes, Time start) const {
        FlowSpec flow = usual_flow(base_);
        flow.name = fmt::format("{}-{}", graph_[from].name, graph_[to].name);
        flow.from = from;
        flow.to = to;
        flow.size = Bytes{bytes};
        flow.start = start;
        return flow;
    }

    /// For 1, 3 and 5 switches, two adapters that so many lie between, if there are any.
    [[nodiscard]] std::array<std::optional<Pair>, 3> pairs_by_distance() const {
        std::array<std::optional<Pair>, 3> pairs;
        const SwitchGraph switches(graph_);
        if (switches.leaves().empty()) return pairs;
        const NodeIndex from = switches.adapters(switches.leaves().front()).front().adapter;
        const std::vector<uint32_t> distances = switches.distances({switches.leaves().front()});
        for (const SwitchId leaf : switches.leaves()) {
            const NodeIndex to = switches.adapters(leaf).back().adapter;
            const size_t place = (distances[leaf] + 1) / 2;
            if (place < pairs.size() && to != from && !pairs[place]) pairs[place] = Pair{from, to};
        }
        return pairs;
    }

    void report_links(const Run& run) const {
        const json::object health = view_health(run.fabric(), run.zero());
        const auto report = [&](const char* name, const char* list, const std::string& otherwise) {
            std::vector<std::string> links;
            for (const json::value& row : health.at(list).as_array())
                links.push_back(fmt::format("{}:{} to {}", text_of(row.at("node")), number_of(row.at("port")),
                                            text_of(row.at("peer"))));
            const auto all = static_cast<double>(graph_.links().size());
            options_.on_item({"ports", name, verdict_of(links.empty()), all - static_cast<double>(links.size()), all,
                              "links", links.empty() ? otherwise : "not " + list_some(links)});
        };
        std::map<double, size_t> rates;
        for (const Link& link : graph_.links()) ++rates[link.spec.speed.rate.gbps()];
        std::vector<std::string> counts;
        counts.reserve(rates.size());
        for (const auto& [gbps, count] : rates) counts.push_back(fmt::format("{} at {:.5g} Gb/s", count, gbps));
        report("active", "links_down", "");
        report("at their rate", "links_degraded", fmt::format("{}", fmt::join(counts, ", ")));
    }

    void report_path(const Run& run, const std::string& name, const Flow& small, size_t large) const {
        const Flow& flow = run.flows()[large];
        const Port& first = run.fabric().port({flow.spec().from, 1});
        const QueuePair& qp = flow.sender();
        const wire::Headers headers = qp.headers_to({qp.attributes().ah_attr, Qpn{qp.attributes().dest_qp_num}});
        double gbps = HUGE_VAL;
        Time flight{};
        for (const Port* port : trace(first, headers)) {
            gbps = std::min(gbps, port->full_speed().rate.gbps());
            flight += port->flight();
        }
        const uint32_t mtu = mtu_from_code(qp.attributes().path_mtu);
        const double payload = gbps * mtu / first.wire_size(headers.frame_size(mtu));
        options_.on_item({"bandwidth", name, verdict_of(run.gbps(large) >= kOfLinkRate * payload), run.gbps(large),
                          payload, "Gb/s", flow.spec().name});
        const double half_trip = in_microseconds(small.completed() - small.started()) / 2;
        const double expected = in_microseconds(flight + first.time_to_send(headers.frame_size(0)));
        const bool done = small.status() == WorkStatus::done;
        options_.on_item({"latency", name, verdict_of(done && half_trip <= kOfLatency * expected),
                          done ? std::optional(half_trip) : std::nullopt, expected, "us", small.spec().name});
    }

    void check_links_and_paths() const {
        constexpr std::array<const char*, 3> kNames{"within a leaf", "across a spine", "across the core"};
        constexpr uint64_t kPackets = 2048;
        const auto pairs = pairs_by_distance();
        Scenario scenario = base_;
        Time start{};
        for (const auto& pair : pairs) {
            if (!pair) continue;
            const Time turn = graph_.link_at({pair->from, 1}).speed.rate.time_for(kMaxMtu) * (4 * int64_t{kPackets}) +
                              100 * graph_.link_at({pair->from, 1}).delay;
            scenario.flows.push_back(flow_between(pair->from, pair->to, 8, start += turn));
            scenario.flows.push_back(flow_between(pair->from, pair->to, kPackets * kMaxMtu, start += turn));
        }
        with_run(scenario, [&](const Run& run) {
            report_links(run);
            size_t index = 0;
            for (size_t place = 0; place < pairs.size(); ++place) {
                if (pairs[place]) report_path(run, kNames[place], run.flows()[index], index + 1);
                if (!pairs[place]) skip("bandwidth", kNames[place], "this fabric has no such path");
                index += pairs[place] ? 2 : 0;
            }
        });
    }

    void check_rails() const {
        if (graph_.hosts().size() == graph_.adapters().size())
            return skip("rails", "ports on their rail", "each host has one port");
        std::vector<std::string> strays;
        for (const StrayAdapter& stray : find_off_rail(graph_))
            strays.push_back(fmt::format("{} on {}", graph_[stray.adapter].name,
                                         graph_[graph_.far_end({stray.adapter, 1}).node].name));
        const auto all = static_cast<double>(graph_.adapters().size());
        options_.on_item({"rails", "ports on their rail", verdict_of(strays.empty()),
                          all - static_cast<double>(strays.size()), all, "ports",
                          strays.empty() ? "" : "not " + list_some(strays)});
    }

    struct Reduced {
        std::optional<double> busbw;
        std::string algorithm;
        // The most bus bandwidth that the adapters allow, and that NVLink does.
        double across = 0;
        double inside = HUGE_VAL;
    };

    [[nodiscard]] Reduced all_reduce(const std::vector<uint32_t>& hosts, Algorithm algorithm) const {
        Scenario scenario = base_;
        scenario.ib.reduction.on = false;
        CollectiveSpec spec{"all-reduce", CollectiveKind::all_reduce, algorithm};
        spec.ranks = ranks_of(graph_, hosts);
        spec.sizes = {options_.size};
        spec.transport = usual_flow(base_);
        scenario.collectives.push_back(spec);
        const Terrain terrain = survey(graph_, spec, base_.switch_latency, base_.nvlink);
        const double rails = terrain.per_host;
        const double factor = bus_factor(spec.operation, spec.ranks.size());
        const double across = rails * terrain.bytes_per_us / 1e3 * factor /
                              bus_factor(spec.operation, spec.ranks.size() / terrain.per_host);
        Reduced reduced{{}, {}, across};
        if (rails > 1)
            reduced.inside = base_.nvlink.value_or(NvlinkSpec()).rate.gbps() / 8 * factor /
                             bus_factor(spec.operation, terrain.per_host);
        with_run(scenario, [&](const Run& run) {
            const Collective::Round& round = run.traffic().collectives().front().rounds().front();
            reduced.algorithm = round.method.name();
            if (round.time)
                reduced.busbw = static_cast<double>(options_.size.count) / in_microseconds(*round.time) / 1e3 * factor;
        });
        return reduced;
    }

    void report_all_reduce(const std::string& name, const std::vector<uint32_t>& hosts, double share,
                           double enough) const {
        if (hosts.size() < 2) return skip("all-reduce", name, "that is one host");
        const Reduced reduced = all_reduce(hosts, Algorithm::automatic);
        const double predicted = std::min(reduced.across * share, reduced.inside);
        options_.on_item({"all-reduce", name, verdict_of(reduced.busbw >= enough * predicted), reduced.busbw, predicted,
                          "GB/s", fmt::format("{} hosts, {}", hosts.size(), reduced.algorithm)});
    }

    // In their order, few ranks send beyond their leaf. Interleaved, all leave their pod, and oversubscription tells.
    void check_scaling() const {
        const auto pods = tiers_.pods();
        std::vector<uint32_t> hosts;
        for (size_t count = 1; count <= pods.size(); ++count) {
            hosts.insert(hosts.end(), pods[count - 1].begin(), pods[count - 1].end());
            if (std::has_single_bit(count) || count == pods.size())
                report_all_reduce(fmt::format("{} {}", count, count == 1 ? "pod" : "pods"), hosts, 1, kOfPrediction);
        }
        if (pods.size() > 1)
            report_all_reduce("all pods, interleaved", tiers_.hosts_across_pods(), take_census(graph_).worst_share(),
                              kOfInterleaved);
    }

    void check_reduction() const {
        const char* const name = "on, against off";
        if (base_.mode != Mode::ib) return skip("in-switch reduction", name, "only InfiniBand switches reduce");
        std::vector<uint32_t> hosts = tiers_.pods().front();
        if (hosts.size() < 4) hosts = tiers_.hosts_across_pods();
        if (hosts.size() < 4) return skip("in-switch reduction", name, "it gains nothing with so few hosts");
        const Reduced off = all_reduce(hosts, Algorithm::automatic);
        Reduced on;
        try {
            on = all_reduce(hosts, Algorithm::sharp);
        } catch (const InputError& error) {
            return options_.on_item({"in-switch reduction", name, Verdict::fail, {}, off.busbw, "GB/s", error.what()});
        }
        options_.on_item({"in-switch reduction", name, verdict_of(on.busbw && on.busbw >= off.busbw), on.busbw,
                          off.busbw, "GB/s", fmt::format("{} hosts, against {}", hosts.size(), off.algorithm)});
    }

    void check_failover() const {
        const char* const name = "takeover";
        if (!base_.has_manager() || graph_.hosts().size() < 2)
            return skip("manager failover", name, "there is no embedded manager, or no host for a standby");
        Scenario scenario = base_;
        std::vector<ManagerSpec>& managers = scenario.ib.managers;
        const bool lacks_standby = managers.size() == 1;
        if (lacks_standby)
            managers.push_back(
                {managers[0].node != graph_.adapters().back() ? graph_.adapters().back() : graph_.adapters().front(),
                 0});
        FaultSpec loss{FaultSpec::Kind::manager_down, "loss-of-master"};
        loss.node = managers[0].node;

        // Until the standby notices, and then a generous round trip for each SMP of a sweep.
        const SubnetPolicy& policy = base_.ib.policy;
        const auto smps =
            static_cast<int64_t>(8 * graph_.links().size() + graph_.switches().size() * graph_.size() / 32);
        const Time sweep = smps * (base_.switch_latency + graph_.links().front().spec.delay + 100ns) * 4;
        const Time allowed = policy.poll_interval * (policy.polls_missed + 1) + sweep;
        loss.at = base_.faults.empty() ? Time::zero() : sweep;  // the master has first routed round those
        scenario.faults.push_back(loss);
        FlowSpec flow = flow_between(managers[0].node, managers[1].node, 0, loss.at);
        flow.size.reset();
        flow.rate = Rate::from_gbps(std::min(1.0, graph_.link_at({flow.from, 1}).speed.rate.gbps() / 10));
        scenario.flows = {flow};
        scenario.duration = loss.at + allowed;
        with_run(scenario, [&](const Run& run) {
            const auto& takeovers = run.fabric().managers().takeovers();
            const uint64_t repeated = run.fabric().adapter(flow.from).counters().retransmits;
            const auto taken = takeovers.empty()
                                   ? std::nullopt
                                   : std::optional(in_microseconds(takeovers[0].ended - takeovers[0].began) / 1e3);
            options_.on_item(
                {"manager failover", name, verdict_of(taken && repeated == 0 && run.flows().front().delivered() != 0),
                 taken, in_microseconds(allowed) / 1e3, "ms",
                 fmt::format("{} to {}{}; a flow repeated {} packets", graph_[flow.from].name, graph_[flow.to].name,
                             lacks_standby ? ", which was added as a standby" : "", repeated)});
        });
    }

    Scenario base_;
    const Graph& graph_;
    Tiers tiers_;
    const AcceptanceOptions& options_;
};

}  // namespace

bool run_acceptance(const Scenario& scenario, const AcceptanceOptions& options) {
    try {
        Acceptance(scenario, options).run();
        return true;
    } catch (const Interrupted&) {
        return false;
    }
}

}  // namespace fabemu
