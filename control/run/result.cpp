// Gathers a result from flows and counters.
#include "control/run/result.h"

#include <cmath>

#include "control/run/expectation.h"
#include "control/run/health.h"
#include "control/run/run.h"

namespace fabemu {
namespace {

double rounded(double value) {
    return std::round(value * 1e6) / 1e6;
}

json::object flow_entry(uint64_t bytes, double gbps, json::value fct_us, Flow::Status status) {
    constexpr std::array<std::string_view, 3> kStatusNames{"running", "done", "failed"};
    return {{"bytes", bytes},
            {"gbps", rounded(gbps)},
            {"fct_us", std::move(fct_us)},
            {"status", kStatusNames[raw(status)]}};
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

json::object assemble(const Scenario& scenario, Time elapsed, json::object flows, const Tally& sum,
                      const json::array& faults, json::object managers, const std::vector<Finding>& findings,
                      const std::vector<AppResult>& apps) {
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
                        {"fabric_time_us", in_microseconds(elapsed)}};
    result["flows"] = std::move(flows);
    result["rates"] = rates_of(result.at("flows").as_object());
    result["collectives"] = json::object();
    result["apps"] = std::move(programs);
    result["totals"] = {{"packet_hops", sum.packet_hops},
                        {"pause_frames", sum.pause_frames},
                        {"ecn_marked", sum.marked},
                        {"cnps", sum.cnps},
                        {"retransmits", sum.retransmits}};
    result["drops"] = std::move(drops);
    json::object& by_name = result["faults"].emplace_object();
    for (const json::value& fault : faults) by_name[text_of(fault.at("name"))] = fault;
    result["managers"] = std::move(managers);
    result["findings"] = to_json(findings);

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
    return assemble(run.scenario(), run.horizon() - run.zero(), flows_of(run), tally(run.fabric()),
                    run.faults().describe(run.zero()), managers_summary(run.fabric(), run.zero()), run.findings(),
                    apps);
}

// Tries them on the result of a run in which nothing has happened yet.
void validate_expectations(const Scenario& scenario) {
    json::object flows;
    for (const FlowSpec& flow : scenario.flows) flows[flow.name] = flow_entry(0, 0, nullptr, Flow::Status::running);
    json::array faults;
    for (const FaultSpec& fault : scenario.faults) faults.push_back(fault_entry(fault, "waiting", 0, {}, kNever));
    assemble(scenario, {}, std::move(flows), {}, faults, blank_managers_summary(), {},
             std::vector<AppResult>(scenario.apps.size()));
}

bool passes(const json::object& result) {
    const auto any = [&](const char* list, const char* key, bool value) {
        const json::array& items = result.at(list).as_array();
        return std::any_of(items.begin(), items.end(), [&](const json::value& item) { return item.at(key) == value; });
    };
    return !any("expectations", "holds", false) && !any("apps", "failed", true);
}

}  // namespace fabemu
