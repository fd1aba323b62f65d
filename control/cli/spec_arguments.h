// SPEC, and the options that every command with one takes.
#pragma once

#include "control/cli/command.h"
#include "control/scenario/scenario.h"

namespace fabemu::cli {

class SpecArguments {
public:
    void declare(Arguments& arguments);

    /// Prints the scenario's warnings. Throws InputError.
    [[nodiscard]] Scenario load() const;

    /// For a lab that stays up, which also warns of the keys that only `run` acts on.
    [[nodiscard]] Scenario load_for_lab() const;

private:
    std::string spec_;
    std::string mode_;
    std::string seed_;
    std::vector<std::string> assignments_;
};

}  // namespace fabemu::cli
