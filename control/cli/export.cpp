// fabemu export
#include <fmt/core.h>

#include "control/cli/spec_arguments.h"
#include "control/scenario/setting.h"
#include "control/topology/exporters.h"

namespace fabemu::cli {
namespace {

class Export final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare(arguments);
        arguments.optional("--format", "FORMAT", format_, "yaml (the default), ibnetdiscover, slurm or dot");
    }

    int run() override {
        constexpr std::array kWriters{to_yaml, to_ibnetdiscover, to_slurm, to_dot};
        const Setting format{Setting::Kind::text, "--format", "", "", format_};
        const auto write = kWriters.at(format.choice({"yaml", "ibnetdiscover", "slurm", "dot"}));
        fmt::print("{}", write(spec_.load().graph));
        return 0;
    }

    SpecArguments spec_;
    std::string format_ = "yaml";
};

}  // namespace

std::unique_ptr<Command> export_command() {
    return std::make_unique<Export>();
}

}  // namespace fabemu::cli
