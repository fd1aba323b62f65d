// fabemu with
#include <fmt/core.h>

#include <csignal>
#include <fstream>

#include "control/cli/spec_arguments.h"
#include "control/cli/subject_arguments.h"
#include "control/cli/text.h"
#include "control/lab/background_lab.h"
#include "control/lab/federation.h"
#include "control/lab/installation.h"
#include "control/lab/lab_folder.h"
#include "control/lab/process.h"
#include "control/topology/say.h"

namespace fabemu::cli {
namespace {

/// Passes on the signals that were meant for the command, so that we are still there to take the lab down.
int run_to_its_end(const std::vector<std::string>& program, const Environment& environment) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    const pid_t child = spawn(program, environment);
    for (;;) {
        if (const auto status = wait_for(child, false)) return *status;
        siginfo_t received{};
        const int signal = sigwaitinfo(&signals, &received);
        const bool from_terminal = received.si_code == SI_KERNEL;  // then the child has had it too
        if (signal > 0 && signal != SIGCHLD && !from_terminal) kill(child, signal);
    }
}

void explain(const std::string& lab) {
    constexpr int kPatienceMs = 10'000;
    try {
        const json::value answer = ask_lab(lab, SubjectArguments().request("why"), kPatienceMs);
        if (!answer.at("findings").as_array().empty())
            say("\nfabemu: the command has failed. This is what the fabric saw:\n\n{}",
                why_text(answer.at("findings")));
    } catch (const LabClient::Lost&) {  // the command may have taken it down
    }
}

class With final : public Command {
    void declare(Arguments& arguments) override {
        spec_.declare_for_lab(arguments);
        arguments.optional("--lab", "NAME", lab_, "The lab's name; by default one that no other has");
        arguments.program(program_);
    }

    int run() override {
        const BackgroundLab lab(spec_.load_for_lab(), private_lab_name(lab_, "with"),
                                BackgroundLab::Lifetime::this_object);
        say("{}", findings_text(lab.status().at("findings"), "fabemu: warning: "));

        // The command will call fabemu, which need not be installed.
        const char* path = std::getenv("PATH");
        const std::string own_folder = own_program().parent_path();
        setenv("PATH", fmt::format("{}:{}", path != nullptr ? path : "/usr/bin:/bin", own_folder).c_str(), 1);
        std::ifstream log(lab_folder(lab.name()) / kLogFile);
        const int status = run_to_its_end(program_, {{kLabVariable, lab.name()}});

        // The log goes with the lab, so what the lab had to complain of is passed on.
        for (std::string line; std::getline(log, line);) {
            if (line.starts_with("fabemu: ")) say("{}\n", line);
        }
        if (status != 0) explain(lab.name());
        return status;
    }

    SpecArguments spec_;
    std::string lab_;
    std::vector<std::string> program_;
};

}  // namespace

std::unique_ptr<Command> with_command() {
    return std::make_unique<With>();
}

}  // namespace fabemu::cli
