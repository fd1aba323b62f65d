// fabemu up
#include <fmt/core.h>

#include "control/cli/spec_arguments.h"
#include "control/cli/text.h"
#include "control/lab/background_lab.h"
#include "control/lab/lab_folder.h"

namespace fabemu::cli {
namespace {

class Up final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.optional("--lab", "NAME", lab_, "The lab's name; by default $FABEMU_LAB, or 'default'");
        arguments.json(json_);
    }

    int run() override {
        const Scenario scenario = spec_.load_for_lab();
        const std::string requested = requested_lab(lab_);
        const BackgroundLab lab(scenario, requested.empty() ? "default" : requested,
                                BackgroundLab::Lifetime::until_down);
        const json::object& status = lab.status();
        fmt::print(stderr, "{}", findings_text(status.at("findings"), "fabemu: warning: "));
        if (!scenario.apps.empty())
            fmt::print(stderr, "The apps write to {}\n", (lab_folder(lab.name()) / kLogFile).string());
        if (json_) {
            fmt::print("{}", pretty(status));
            return 0;
        }
        const auto& hosts = scenario.graph.hosts();
        fmt::print("Lab '{}' is up: {}, {} ({}{}), {}.\n", lab.name(),
                   counted(status.at("switches"), "switch", "switches"), counted(status.at("hosts"), "host", "hosts"),
                   hosts.front().name, hosts.size() > 1 ? " to " + hosts.back().name : "",
                   fmt::format(
                       "{}, {}", mode_text(status.at("mode")),
                       status.at("routing").is_null() ? "no subnet manager" : cell(status.at("routing")) + " routing"));
        return 0;
    }

    SpecArguments spec_;
    std::string lab_;
    bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> up_command() {
    return std::make_unique<Up>();
}

}  // namespace fabemu::cli
