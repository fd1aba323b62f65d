// fabemu check
#include <fmt/core.h>

#include <set>

#include "control/cli/spec_arguments.h"
#include "control/cli/text.h"
#include "control/insight/design_checks.h"

namespace fabemu::cli {
namespace {

class Check final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.json(json_);
    }

    int run() override {
        const Scenario scenario = spec_.load();
        const Graph& graph = scenario.graph;
        const DesignReport design = check_design(scenario);
        size_t cabled = 0;
        std::set<Guid> cards;
        for (const NodeIndex adapter : graph.adapters()) {
            const GraphNode& node = graph[adapter];
            cabled += node.peers[1] ? 1 : 0;
            cards.insert(node.hardware ? node.hardware->card : node.guid);
        }

        json::object report{{"mode", name_of(scenario.mode)}, {"switches", graph.switches().size()},
                            {"hosts", graph.hosts().size()},  {"adapters", cards.size()},
                            {"adapter_ports", cabled},        {"links", graph.links().size()},
                            {"flows", scenario.flows.size()}, {"routing", to_json(design.routing)}};
        report["findings"] = to_json(design.findings);
        if (json_) {
            fmt::print("{}", pretty(report));
            return 0;
        }
        fmt::print("{}: {}, {} with {}, {}, {}\n", scenario.name, counted(report["switches"], "switch", "switches"),
                   counted(report["hosts"], "host", "hosts"), counted(report["adapters"], "adapter", "adapters"),
                   counted(report["links"], "link", "links"), counted(report["flows"], "flow", "flows"));
        if (design.routing) fmt::print("Routing: {}\n", cell(report["routing"]));
        fmt::print("{}", design.findings.empty() ? "No findings.\n" : findings_text(report["findings"], "Finding, "));
        return 0;
    }

    SpecArguments spec_;
    bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> check_command() {
    return std::make_unique<Check>();
}

}  // namespace fabemu::cli
