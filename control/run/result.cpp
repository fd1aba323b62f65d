// Gathers a result from flows and counters.
#include "control/run/result.h"

#include <cmath>
#include <numeric>

#include "control/run/collective_result.h"
#include "control/run/expectation.h"
#include "control/run/manager_views.h"
#include "control/run/run.h"

namespace fabemu {
namespace {

double rounded(double value) {
    return to_places(value, 1e6);
}

json::object flow_entry(uint64_t bytes, double gbps, json::value fct_us, Flow::Status status) {
    return {{"bytes", bytes}, {"gbps", rounded(gbps)}, {"fct_us", std::move(fct_us)}, {"status", name_of(status)}};
}

struct Tally {
    uint64_t packet_hops = 0;
    uint64_t pause_frames = 0;
    uint64_t marked = 0;
    uint64_t cnps = 0;
    uint64_t retransmits = 0;
    DropCounts drops;
};

Tally tally(const Fabric& fabric) {
    Tally sum;
    for (NodeIndex node = 0; node < fabric.graph().size(); ++node) {
        fabric.for_each_port(node, [&](const Port& port) {
            sum.packet_hops += port.counters().xmit_data_packets;
            sum.pause_frames += fabric.is_ethernet() ? port.counters().xmit_flow_control : 0;
            sum.marked += port.counters().marked;
            for (const auto& [reason, count] : port.counters().drops) sum.drops[reason] += count;
        });
    }
    for (const NodeIndex node : fabric.graph().adapters()) {
        sum.retransmits += fabric.adapter(node).counters().retransmits;
        sum.cnps += fabric.adapter(node).counters().np_cnp_sent;
    }
    return sum;
}

/// The sum of the flows' rates, and Jain's index of them: 1 if all are equal, and 1/n if one has everything.
json::object rates_of(const json::object& flows) {
    double sum = 0;
    double squares = 0;
    for (const auto& flow : flows) {
        const double gbps = number_of(flow.value().at("gbps"));
        sum += gbps;
        squares += gbps * gbps;
    }
    return {
        {"gbps", rounded(sum)},
        {"jain", sum > 0 ? json::value(rounded(sum * sum / squares / static_cast<double>(flows.size()))) : nullptr}};
}

/// By nearest rank.
json::object percentiles_of(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    const auto count = static_cast<double>(times.size());
    json::object entry{{"flows", times.size()}};
    entry["mean_us"] =
        times.empty() ? json::value() : rounded(std::accumulate(times.begin(), times.end(), 0.0) / count);
    for (const auto& [name, permille] :
         {std::pair("p50_us", 500), {"p90_us", 900}, {"p99_us", 990}, {"p999_us", 999}, {"max_us", 1000}})
        entry[name] = times.empty() ? json::value() : times[(times.size() * permille + 999) / 1000 - 1];
    return entry;
}

json::object completion_times_of(const json::object& flows) {
    std::array<std::vector<double>, 4> times;
    for (const auto& flow : flows) {
        if (flow.value().at("fct_us").is_null()) continue;
        const double bytes = number_of(flow.value().at("bytes"));
        for (const size_t kind : {0, bytes < 1e5 ? 1 : bytes < 1e6 ? 2 : 3})
            times.at(kind).push_back(number_of(flow.value().at("fct_us")));
    }
    return {{"all", percentiles_of(times[0])},
            {"small", percentiles_of(times[1])},
            {"medium", percentiles_of(times[2])},
            {"large", percentiles_of(times[3])}};
}

/// What a result is made from.
struct Readings {
    Time elapsed{};
    json::object flows;
    json::object collectives;
    json::object uplinks;
    Tally sum;
    json::array faults;
    json::object managers;
    std::vector<Finding> findings;
    std::vector<Finding> why;
};

json::object assemble(const Scenario& scenario, Readings readings, const std::vector<AppResult>& apps) {
    const Tally& sum = readings.sum;
    json::object drops;
    for (const auto& [reason, count] : sum.drops) drops[describe(reason).name] = count;
    json::array programs;
    for (size_t i = 0; i < apps.size(); ++i) {
        const AppSpec& app = scenario.apps[i];
        programs.push_back(json::object{{"host", scenario.graph.hosts()[app.host].name},
                                        {"run", json::array(app.command.begin(), app.command.end())},
                                        {"status", apps[i].status ? json::value(*apps[i].status) : nullptr},
                                        {"failed", apps[i].failed}});
    }

    json::object result{{"version", 1},
                        {"mode", name_of(scenario.mode)},
                        {"seed", scenario.seed},
                        {"fabric_time_us", in_microseconds(readings.elapsed)}};
    result["flows"] = std::move(readings.flows);
    result["rates"] = rates_of(result.at("flows").as_object());
    result["fct"] = completion_times_of(result.at("flows").as_object());
    result["collectives"] = std::move(readings.collectives);
    result["uplinks"] = std::move(readings.uplinks);
    result["apps"] = std::move(programs);
    result["totals"] = {{"packet_hops", sum.packet_hops},
                        {"pause_frames", sum.pause_frames},
                        {"ecn_marked", sum.marked},
                        {"cnps", sum.cnps},
                        {"retransmits", sum.retransmits}};
    result["drops"] = std::move(drops);
    json::object& by_name = result["faults"].emplace_object();
    for (const json::value& fault : readings.faults) by_name[text_of(fault.at("name"))] = fault;
    result["managers"] = std::move(readings.managers);
    result["findings"] = to_json(readings.findings);
    result["why"] = in_full(readings.why);

    json::array verdicts;
    for (const Expectation& expectation : scenario.expectations) verdicts.push_back(evaluate(expectation, result));
    result["expectations"] = std::move(verdicts);
    return result;
}

}  // namespace

json::object flows_of(const Run& run) {
    json::object flows;
    for (size_t i = 0; i < run.flows().size(); ++i) {
        const Flow& flow = run.flows()[i];
        json::value fct_us;
        if (flow.status() == Flow::Status::done) fct_us = in_microseconds(flow.completed() - flow.started());
        flows[flow.spec().name] = flow_entry(flow.delivered(), run.gbps(i), fct_us, flow.status());
    }
    return flows;
}

json::object result_of(const Run& run, const std::vector<AppResult>& apps) {
    json::object collectives;
    for (const Collective& each : run.traffic().collectives()) collectives[each.spec().name] = collective_entry(each);
    const Fabric& fabric = run.fabric();
    return assemble(
        run.scenario(),
        {run.horizon() - run.zero(), flows_of(run), std::move(collectives),
         run.uplinks().read(fabric.graph(), &fabric, run.horizon()), tally(fabric), run.faults().describe(run.zero()),
         managers_summary(fabric, run.zero()), run.findings(), run.why({})},
        apps);
}

// Tries them on the result of a run in which nothing has happened yet.
void validate_expectations(const Scenario& scenario) {
    if (scenario.expectations.empty()) return;
    Readings blank;
    blank.uplinks = UplinkMeter().read(scenario.graph, nullptr, {});
    blank.managers = blank_managers_summary();
    for (const FlowSpec& flow : scenario.flows)
        blank.flows[flow.name] = flow_entry(0, 0, nullptr, Flow::Status::running);
    for (const CollectiveSpec& each : scenario.collectives) blank.collectives[each.name] = blank_collective_entry(each);
    for (const FaultSpec& fault : scenario.faults) blank.faults.push_back(fault_entry(fault, "waiting", 0, {}, kNever));
    assemble(scenario, std::move(blank), std::vector<AppResult>(scenario.apps.size()));
}

bool passes(const json::object& result) {
    const auto any = [&](const char* list, const char* key, bool value) {
        const json::array& items = result.at(list).as_array();
        return std::any_of(items.begin(), items.end(), [&](const json::value& item) { return item.at(key) == value; });
    };
    for (const auto& entry : result.at("collectives").as_object()) {
        if (const json::value& wrong = entry.value().at("wrong"); !wrong.is_null() && number_of(wrong) != 0)
            return false;
    }
    return !any("expectations", "holds", false) && !any("apps", "failed", true);
}

}  // namespace fabemu
