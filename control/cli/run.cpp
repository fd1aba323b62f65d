// fabemu run
#include <fmt/core.h>

#include <cstring>
#include <fstream>

#include "control/cli/interrupt.h"
#include "control/cli/junit.h"
#include "control/cli/report.h"
#include "control/cli/runner.h"
#include "control/cli/spec_arguments.h"
#include "control/run/result.h"
#include "control/topology/input_error.h"

namespace fabemu::cli {
namespace {

/// An earlier run's file goes now, so that a run which dies does not leave it to be taken for its own.
void prepare_junit(const std::filesystem::path& file) {
    namespace fs = std::filesystem;
    prepare_folder(fs::absolute(file).parent_path(), "--junit " + file.string());
    if (const auto status = fs::symlink_status(file); fs::exists(status) && !fs::is_regular_file(status))
        throw InputError("--junit {}: that exists, and is not a plain file", file.string());
    char first = '<';
    std::ifstream(file) >> first;
    if (first != '<') throw InputError("--junit {}: that exists, and is not an XML report", file.string());
    fs::remove(file);
}

class RunCommand final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.optional("--out", "DIR", options_.out,
                           "Keep the report, its replay as HTML, the result, the series and any captures here");
        arguments.optional("--junit", "FILE", junit_, "Write JUnit XML, with a case for each expectation and app");
        arguments.flag("--why", why_, "Print the diagnosis even if nothing has failed");
        arguments.flag("--live", options_.live, "Run on the wall clock, as a lab, even without apps");
        arguments.flag("--progress", options_.progress, "Show the progress bar even without a terminal");
        arguments.optional("--lab", "NAME", options_.lab, "The name of the lab, if the run is live");
        arguments.json(json_);
    }

    int run() override {
        if (!junit_.empty()) prepare_junit(junit_);
        const Scenario scenario = spec_.load();
        if (!options_.lab.empty() && !options_.live && scenario.apps.empty() && !scenario.placement.has_border()) {
            throw InputError("--lab: a run without apps has no lab; add --live to give it one");
        }
        if (!options_.out.empty()) prepare_folder(options_.out);
        options_.app_output = json_ ? STDERR_FILENO : STDOUT_FILENO;
        const Outcome outcome = run_scenario(scenario, options_);

        fmt::print("{}", json_ ? pretty(outcome.result) : report_text(scenario.name, outcome.result, why_));
        if (!options_.out.empty()) keep_outcome(options_.out, scenario.name, outcome);
        if (!junit_.empty()) {
            const std::string trouble = outcome.interrupted ? "it was interrupted" : outcome.capture_error;
            write_file(junit_, junit_text(scenario.name, outcome.result, trouble));
        }
        if (!outcome.capture_error.empty()) throw std::runtime_error(outcome.capture_error);
        if (outcome.interrupted) return kInterrupted;
        return passes(outcome.result) ? 0 : kFailed;
    }

    SpecArguments spec_;
    RunOptions options_;
    std::string junit_;
    bool json_ = false;
    bool why_ = false;
};

}  // namespace

std::unique_ptr<Command> run_command() {
    return std::make_unique<RunCommand>();
}

}  // namespace fabemu::cli
