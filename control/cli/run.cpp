// fabemu run
#include <fmt/core.h>

#include "control/cli/interrupt.h"
#include "control/cli/report.h"
#include "control/cli/runner.h"
#include "control/cli/spec_arguments.h"
#include "control/run/result.h"
#include "control/topology/input_error.h"

namespace fabemu::cli {
namespace {

class RunCommand final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.optional("--out", "DIR", options_.out,
                           "Keep the report, the result, the counters and any captures here");
        arguments.flag("--live", options_.live, "Run on the wall clock, as a lab, even without apps");
        arguments.optional("--lab", "NAME", options_.lab, "The name of the lab, if the run is live");
        arguments.json(json_);
    }

    int run() override {
        const Scenario scenario = spec_.load();
        if (!options_.lab.empty() && !options_.live && scenario.apps.empty()) {
            throw InputError("--lab: a run without apps has no lab; add --live to give it one");
        }
        if (!options_.out.empty()) prepare_folder(options_.out);
        options_.app_output = json_ ? STDERR_FILENO : STDOUT_FILENO;
        const Outcome outcome = run_scenario(scenario, options_);

        fmt::print("{}", json_ ? pretty(outcome.result) : report_text(scenario.name, outcome.result));
        if (!options_.out.empty()) keep_outcome(options_.out, scenario.name, outcome);
        if (!outcome.capture_error.empty()) throw std::runtime_error(outcome.capture_error);
        if (outcome.interrupted) return kInterrupted;
        return passes(outcome.result) ? 0 : kFailed;
    }

    SpecArguments spec_;
    RunOptions options_;
    bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> run_command() {
    return std::make_unique<RunCommand>();
}

}  // namespace fabemu::cli
