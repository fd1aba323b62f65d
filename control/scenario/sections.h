// The readers of a scenario's larger sections.
#pragma once

#include "control/scenario/scenario.h"
#include "control/scenario/setting.h"

namespace fabemu {

/// The scenario that a SPEC stands for, with the file it came from. A relative path counts from `base`.
struct Document {
    Setting root;
    std::filesystem::path file;
};
Document open_spec(const std::string& spec, const std::filesystem::path& base, const std::filesystem::path& shipped);

/// `topology` and `link`.
Graph read_topology(const Document& document, const std::filesystem::path& shipped);

void read_ib(const Setting& ib, Scenario& scenario);
void read_traffic(const Setting& traffic, Scenario& scenario);

/// For what the scenario format has a spelling for, but fabemu cannot do.
[[noreturn]] inline void refuse_unsupported(const Setting& setting, std::string_view what) {
    setting.fail(fmt::format("this version of fabemu does not support {}", what));
}

}  // namespace fabemu
