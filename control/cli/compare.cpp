// fabemu compare. Each run has a process of its own, so that it has its own cost, and can be a lab.
#include <boost/json/parse.hpp>
#include <fmt/format.h>
#include <sys/prctl.h>

#include <set>

#include "control/cli/interrupt.h"
#include "control/cli/report.h"
#include "control/cli/runner.h"
#include "control/cli/spec_arguments.h"
#include "control/host/system_error.h"
#include "control/lab/client.h"
#include "control/lab/pipe.h"
#include "control/lab/process.h"
#include "control/run/result.h"
#include "control/topology/input_error.h"

namespace fabemu::cli {
namespace {

/// At the commas that are not within brackets or quotes.
std::vector<std::string> split_values(const std::string& text) {
    std::vector<std::string> values(1);
    int depth = 0;
    bool quoted = false;
    for (const char letter : text) {
        quoted = quoted != (letter == '"' || letter == '\'');
        depth += (letter == '[' || letter == '{' ? 1 : 0) - (letter == ']' || letter == '}' ? 1 : 0);
        if (letter == ',' && depth == 0 && !quoted) {
            values.emplace_back();
        } else {
            values.back() += letter;
        }
    }
    return values;
}

/// Until the child has something to say. It is in a process group of its own, so that it gets each signal once.
void pass_on_interrupt(pid_t child, int from_child) {
    Interrupt interrupt;
    std::array<pollfd, 2> events{{{from_child, POLLIN, 0}, {interrupt.fd(), POLLIN, 0}}};
    while (poll(events.data(), events.size(), -1) < 0 || events[0].revents == 0) {
        if (interrupt.came()) kill(child, SIGTERM);
    }
}

json::object run_apart(const Scenario& scenario, const RunOptions& options) {
    Pipe pipe;
    std::fflush(nullptr);
    const pid_t child = checked(fork(), "cannot start a run's process");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        setpgid(0, 0);
        std::signal(SIGTTOU, SIG_IGN);
        pipe.reader.reset();
        try {
            const Outcome outcome = run_scenario(scenario, options);
            if (!options.out.empty()) keep_outcome(options.out, scenario.name, outcome);
            if (!outcome.capture_error.empty()) throw std::runtime_error(outcome.capture_error);
            send_and_close(
                pipe.writer,
                {{"result", outcome.result}, {"interrupted", outcome.interrupted}, {"replay", outcome.replay}});
        } catch (const std::exception& error) {
            send_and_close(pipe.writer, error_message(error));
        }
        _exit(0);
    }
    pipe.writer.reset();
    pass_on_interrupt(child, pipe.reader.get());
    const std::string text = read_all(pipe.reader.get());
    const int status = wait_for(child, true).value_or(0);
    if (text.empty()) throw std::runtime_error(fmt::format("a run died, with status {}", status));
    json::object message = json::parse(text).as_object();
    throw_if_error(message);
    return message;
}

class Compare final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.optional("--vary", "KEY=A,B", vary_, "A dotted scenario key and its values; by default mode=ib,roce");
        arguments.optional("--out", "DIR", out_, "Keep the comparison here, and each run in a numbered folder below");
        arguments.json(json_);
    }

    int run() override {
        const std::vector<Scenario> scenarios = load_all();
        if (!out_.empty()) prepare_folder(out_);
        json::array runs;
        json::array replays;
        bool interrupted = false;
        for (size_t i = 0; i < scenarios.size() && !interrupted; ++i) {
            RunOptions options{out_.empty() ? "" : fmt::format("{}/{}", out_, i + 1)};
            options.app_output = STDERR_FILENO;
            if (!out_.empty()) prepare_folder(options.out);
            json::object message = run_apart(scenarios[i], options);
            interrupted = message.at("interrupted") == true;
            runs.push_back(std::move(message.at("result")));
            replays.push_back(std::move(message.at("replay")));
            replays.back().as_object()["title"] = fmt::format("{}={}", key_, values_[i]);
        }

        const json::object comparison{
            {"vary", key_}, {"values", json::array(values_.begin(), values_.end())}, {"runs", runs}};
        const std::string text = comparison_text(scenarios.front().name, comparison);
        fmt::print("{}", json_ ? pretty(comparison) : text);
        if (!out_.empty()) {
            write_file(out_ + "/comparison.json", pretty(comparison));
            write_file(out_ + "/comparison.txt", text);
            write_page(out_ + "/comparison.html", scenarios.front().name, std::move(replays), text);
        }
        if (interrupted) return kInterrupted;
        return std::all_of(runs.begin(), runs.end(), [](const json::value& run) { return passes(run.as_object()); })
                   ? 0
                   : kFailed;
    }

    /// All are checked before any runs. A setting that one of the runs makes use of gets no warning.
    std::vector<Scenario> load_all() {
        const size_t equals = vary_.find('=');
        if (equals != 0 && equals != std::string::npos) values_ = split_values(vary_.substr(equals + 1));
        if (values_.size() < 2 || std::find(values_.begin(), values_.end(), "") != values_.end()) {
            throw InputError("--vary {}: write a key and at least two values, as in roce.cc=off,dcqcn", vary_);
        }
        key_ = vary_.substr(0, equals);
        if (spec_.sets(key_))
            throw InputError("{} is both set and varied; leave out one, or name another key with --vary", key_);

        std::vector<Scenario> scenarios;
        std::multiset<std::string> warnings;
        for (const std::string& value : values_) {
            const Scenario& scenario =
                scenarios.emplace_back(spec_.load_quietly({{key_ + "=" + value, "--vary " + vary_}}));
            warnings.insert(scenario.warnings.begin(), scenario.warnings.end());
            if (!scenario.captures.empty() && out_.empty())
                throw InputError("the runs would write over each other's captures; give --out DIR");
        }
        for (const std::string& warning : scenarios.front().warnings) {
            if (warnings.count(warning) == scenarios.size()) fmt::print(stderr, "fabemu: warning: {}\n", warning);
        }
        return scenarios;
    }

    SpecArguments spec_;
    std::string vary_ = "mode=ib,roce";
    std::string out_;
    bool json_ = false;
    std::string key_;
    std::vector<std::string> values_;
};

}  // namespace

std::unique_ptr<Command> compare_command() {
    return std::make_unique<Compare>();
}

}  // namespace fabemu::cli
