// fabemu exec. This process becomes the program, so its streams, signals and exit status need no passing on.
#include "control/cli/command.h"
#include "control/lab/client.h"
#include "control/lab/lab_folder.h"
#include "control/lab/process.h"

namespace fabemu::cli {
namespace {

class Exec final : public Command {
    void declare(Arguments& arguments) override {
        arguments.required("HOST", host_, "The host whose program it is");
        arguments.lab(lab_);
        arguments.program(program_);
    }

    int run() override {
        const std::string lab = pick_lab(lab_);
        LabClient(lab).request({{"request", "enter"}, {"host", host_}});
        replace_with(program_, host_environment(lab, host_));
    }

    std::string host_;
    std::string lab_;
    std::vector<std::string> program_;
};

}  // namespace

std::unique_ptr<Command> exec_command() {
    return std::make_unique<Exec>();
}

}  // namespace fabemu::cli
