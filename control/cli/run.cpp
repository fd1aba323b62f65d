// fabemu run
#include "control/run/run.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "control/cli/interrupt.h"
#include "control/cli/report.h"
#include "control/cli/spec_arguments.h"
#include "control/lab/background_lab.h"
#include "control/lab/lab.h"
#include "control/run/result.h"
#include "control/run/views.h"
#include "control/topology/input_error.h"

namespace fabemu::cli {
namespace {

namespace fs = std::filesystem;

json::object cost_since(WallClock::time_point start) {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const auto microseconds = [](timeval time) { return time.tv_sec * 1'000'000 + time.tv_usec; };
    return {{"cpu_s", static_cast<double>(microseconds(usage.ru_utime) + microseconds(usage.ru_stime)) / 1e6},
            {"wall_s", std::chrono::duration<double>(WallClock::now() - start).count()},
            {"peak_mb", static_cast<double>(usage.ru_maxrss) * 1024 / 1e6}};
}

/// The file appears whole or not at all.
void write_file(const fs::path& path, const std::string& content) {
    const fs::path partial = path.string() + ".partial";
    std::ofstream file(partial, std::ios::binary);
    if (!(file << content).flush()) {
        const int error = errno;
        fs::remove(partial);
        throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), std::strerror(error)));
    }
    fs::rename(partial, path);
}

void warn_of_open_end(const Scenario& scenario) {
    const auto endless =
        std::find_if(scenario.flows.begin(), scenario.flows.end(), [](const FlowSpec& flow) { return !flow.size; });
    if (scenario.flows.empty() && scenario.apps.empty()) {
        fmt::print(stderr, "fabemu: warning: {} has no traffic and no apps, so the run ends once the fabric is up\n",
                   scenario.name);
    } else if (endless != scenario.flows.end() && !scenario.duration && scenario.apps.empty()) {
        fmt::print(stderr,
                   "fabemu: warning: flow {} has no size and the run has no duration; it goes on until Ctrl-C\n",
                   endless->name);
    }
}

class RunCommand final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.optional("--out", "DIR", out_, "Keep the report, the result, the counters and any captures here");
        arguments.flag("--live", live_, "Run on the wall clock, as a lab, even without apps");
        arguments.optional("--lab", "NAME", lab_, "The name of the lab, if the run is live");
        arguments.json(json_);
    }

    int run() override {
        const Scenario scenario = spec_.load();
        live_ = live_ || !scenario.apps.empty();
        if (!lab_.empty() && !live_)
            throw InputError("--lab: a run without apps has no lab; add --live to give it one");
        std::error_code error;
        if (!out_.empty()) fs::create_directories(out_, error);
        if (!out_.empty() && (error || access(out_.c_str(), W_OK) != 0)) {
            throw InputError("--out {}: {}", out_, error ? error.message() : std::strerror(errno));
        }
        warn_of_open_end(scenario);
        live_ ? run_live(scenario) : run_virtual(scenario);

        result_["cost"] = cost_since(started_);
        const std::string report = report_text(scenario.name, result_);
        if (interrupted_) fmt::print(stderr, "fabemu: interrupted; this is the result so far\n");
        fmt::print("{}", json_ ? pretty(result_) : report);
        if (!out_.empty()) {
            write_file(fs::path(out_) / "result.json", pretty(result_));
            write_file(fs::path(out_) / "counters.json", counters_);
            write_file(fs::path(out_) / "report.txt", report);
        }
        if (!capture_error_.empty()) throw std::runtime_error(capture_error_);
        if (interrupted_) return kInterrupted;
        return passes(result_) ? 0 : kFailed;
    }

    void run_virtual(const Scenario& scenario) {
        constexpr size_t kEventsBetweenChecks = 1 << 16;
        HeapBufferPool buffers;
        Run run(scenario, buffers, {true, out_, {}});
        Interrupt interrupt;
        while (!run.ended() && !interrupted_) {
            run.advance(kNever, kEventsBetweenChecks);
            interrupted_ = interrupt.came();
        }
        keep(run, result_of(run, {}));
    }

    void run_live(const Scenario& scenario) {
        LabOptions options;
        options.ends = true;
        options.capture_folder = out_;
        options.app_output = json_ ? STDERR_FILENO : STDOUT_FILENO;
        options.on_result = [this](Run& run, const json::object& result, bool interrupted) {
            interrupted_ = interrupted;
            keep(run, result);
        };
        serve_lab(scenario, private_lab_name(lab_, "run"), std::move(options));
    }

    void keep(Run& run, json::object result) {
        result_ = std::move(result);
        const Time warm = run.zero() + run.scenario().warmup;
        const auto early = std::count_if(run.flows().begin(), run.flows().end(), [&](const Flow& flow) {
            return flow.status() == Flow::Status::done && flow.ended() <= warm;
        });
        if (early != 0)
            fmt::print(stderr, "fabemu: warning: {} of the flows ended within the warmup, so their gbps is 0\n", early);
        capture_error_ = run.flush_captures();
        if (!out_.empty()) counters_ = pretty(view_counters(run.fabric(), {}));
    }

    SpecArguments spec_;
    std::string out_;
    std::string lab_;
    bool live_ = false;
    bool json_ = false;
    WallClock::time_point started_ = WallClock::now();
    json::object result_;
    std::string counters_;
    std::string capture_error_;
    bool interrupted_ = false;
};

}  // namespace

std::unique_ptr<Command> run_command() {
    return std::make_unique<RunCommand>();
}

}  // namespace fabemu::cli
