// Parses the command line, runs one command, and turns what it throws into a message and an exit status.
#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <fmt/format.h>

#include <csignal>

#include "control/cli/command.h"
#include "control/lab/lab_folder.h"
#include "control/lab/process.h"
#include "control/topology/input_error.h"

namespace fabemu::cli {
namespace {

struct Entry {
    const char* name;
    const char* summary;
    std::unique_ptr<Command> (*make)();
};

constexpr std::array<Entry, 21> kCommands{{
    {"demo", "Run real verbs programs across a three-tier fabric, and explain the result", demo_command},
    {"up", "Start a lab in the background", up_command},
    {"exec", "Run a program on one of a lab's hosts", exec_command},
    {"shell", "Start a shell on one of a lab's hosts", shell_command},
    {"down", "End a lab and its programs", down_command},
    {"with", "Start a lab, run a command, and end the lab", with_command},
    {"run", "Run a scenario to its end, and report", run_command},
    {"compare", "Run a scenario once for each value of a key, such as the mode, side by side", compare_command},
    {"check", "Validate, count and analyse, without traffic", check_command},
    {"plan", "Size a GPU cluster's fabric, and write its topology and its rail table", plan_command},
    {"accept", "Run a cluster's acceptance list, and report on it", accept_command},
    {"export", "Write a topology as YAML, or for ibnetdiscover, Slurm or Graphviz", export_command},
    {"ls", "List the running labs", ls_command},
    {"show", "Show a lab's health, ports, routes, counters, partitions or flows, or a path", show_command},
    {"why", "Explain what has failed or is slow in a lab: the place, the cause and the remedy", why_command},
    {"trace", "Follow the next packets of a flow hop by hop", trace_command},
    {"top", "Watch a lab's busiest and most blocked ports, and its flows", top_command},
    {"ui", "Have a lab serve its dashboard and its telemetry on loopback", ui_command},
    {"fault", "Add, list or remove faults on a running lab", fault_command},
    {"capture", "Write what crosses a link to a file or pipe, for Wireshark", capture_command},
    {"sweep", "Have the subnet manager discover and program a lab again", sweep_command},
}};

class Parser final : public Arguments {
public:
    explicit Parser(const Entry& entry) : app_(entry.summary, fmt::format("fabemu {}", entry.name)) {
        app_.allow_extras();
    }

    void required(const std::string& name, std::string& value, const std::string& help) override {
        required_.push_back(app_.add_option(name, value, help)->type_name(name.front() == '-' ? "FILE" : ""));
    }

    void optional(const std::string& name, const std::string& placeholder, std::string& value,
                  const std::string& help) override {
        const auto not_empty = [](const std::string& text) { return text.empty() ? "the value is empty" : ""; };
        app_.add_option(name, value, help)->type_name(placeholder)->check(not_empty);
    }

    void repeated(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
                  const std::string& help) override {
        // One at a time through a callback, since the parser would otherwise split a value such as [a, b].
        const auto keep = [&values](const CLI::results_t& given) {
            values = given;
            return true;
        };
        CLI::Option* option = app_.add_option(name, keep, help)->type_name(placeholder)->take_all();
        if (name.front() != '-') option->expected(0, -1)->allow_extra_args();
    }

    void flag(const std::string& name, bool& value, const std::string& help) override {
        app_.add_flag(name, value, help);
    }

    void program(std::vector<std::string>& words) override {
        program_ = &words;
        app_.footer("The program to run, and its arguments, come last, after '--'.");
    }

    /// False if help was asked for, and has been printed.
    bool parse(std::vector<std::string> words) {
        const auto dashes = std::find(words.begin(), words.end(), "--");
        if (program_ != nullptr && dashes != words.end()) {
            program_->assign(dashes + 1, words.end());
            words.erase(dashes, words.end());
        }
        try {
            std::reverse(words.begin(), words.end());
            app_.parse(words);
        } catch (const CLI::CallForHelp&) {
            fmt::print("{}", app_.help());
            return false;
        } catch (const CLI::ParseError& error) {
            refuse(error.what());
        }
        for (const std::string& extra : app_.remaining()) refuse_extra(extra);
        for (const CLI::Option* option : required_) {
            if (option->empty()) refuse(option->get_name() + " is missing");
        }
        if (program_ != nullptr && program_->empty()) refuse("no program is given after '--'");
        return true;
    }

private:
    [[noreturn]] void refuse(const std::string& problem) const {
        throw InputError("{} (see '{} --help')", problem, app_.get_name());
    }

    void refuse_extra(const std::string& word) const {
        if (word == "--") return;
        if (!word.starts_with('-'))
            refuse(fmt::format("unexpected '{}'{}", word, program_ != nullptr ? "; put '--' before the program" : ""));
        std::vector<std::string> known;
        for (const CLI::Option* option : app_.get_options()) {
            if (option->nonpositional()) known.push_back(option->get_name());
        }
        const std::string name = word.substr(0, word.find('='));
        refuse(fmt::format("unknown option '{}'; {}", name, suggest(name, known)));
    }

    CLI::App app_;
    std::vector<const CLI::Option*> required_;
    std::vector<std::string>* program_ = nullptr;
};

void print_usage(FILE* stream) {
    fmt::print(stream,
               "fabemu emulates an InfiniBand or RoCEv2 fabric, packet by packet, for unmodified verbs programs.\n\n"
               "Usage: fabemu COMMAND [ARGUMENTS]\n\n");
    for (const Entry& entry : kCommands) fmt::print(stream, "  {:<9}{}\n", entry.name, entry.summary);
    fmt::print(stream, "\n'fabemu COMMAND --help' says more. To begin, try 'fabemu demo'.\n");
}

int dispatch(std::vector<std::string> words) {
    if (words.empty()) {
        print_usage(stderr);
        return kBadInput;
    }
    if (words.size() == 2 && words[0] == "help") words = {words[1], "--help"};
    const std::string name = words.front();
    if (name == "--help" || name == "-h" || name == "help") {
        print_usage(stdout);
        return 0;
    }
    if (name == "--version") {
        fmt::print("fabemu {}\n", FABEMU_VERSION);
        return 0;
    }
    std::vector<std::string> known;
    for (const Entry& entry : kCommands) {
        known.emplace_back(entry.name);
        if (name != entry.name) continue;
        const auto command = entry.make();
        Parser parser(entry);
        command->declare(parser);
        return parser.parse({words.begin() + 1, words.end()}) ? command->run() : 0;
    }
    if (name.starts_with('-'))
        throw InputError("unknown option '{}'; options come after the command (see 'fabemu --help')", name);
    throw InputError("unknown command '{}'; {}", name, suggest(name, known));
}

/// Undoes what a caller may have left that would mislead us or the lab.
void settle_inheritance() {
    std::signal(SIGCHLD, SIG_DFL);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) break;
    }
    if (const char* folder = std::getenv(kRuntimeVariable); folder != nullptr && *folder != 0) {
        setenv(kRuntimeVariable, std::filesystem::absolute(folder).c_str(), 1);  // programs change their folder
    }
}

int complain(const std::exception& error, int status) {
    std::fflush(stdout);
    std::fprintf(stderr, "fabemu: %s\n", error.what());
    return status;
}

}  // namespace
}  // namespace fabemu::cli

int main(int argc, char** argv) {
    using namespace fabemu;
    try {
        cli::settle_inheritance();
        const int status = cli::dispatch({argv + 1, argv + argc});
        if (std::fflush(stdout) != 0)
            throw std::system_error(errno, std::generic_category(), "cannot write the output");
        return status;
    } catch (const InputError& error) {
        return cli::complain(error, cli::kBadInput);
    } catch (const LaunchError& error) {
        return cli::complain(error, error.status());
    } catch (const std::exception& error) {
        return cli::complain(error, cli::kFailed);
    }
}
