// Topologies written as NAME:KEY=VALUE,...
#pragma once

#include "control/topology/graph.h"

namespace fabemu {

std::vector<std::string> generator_names();

/// Whether the text is meant as a generator, rather than as a file or a shipped name.
bool is_generator(std::string_view text);

/// Every link gets `link`. Throws InputError.
Graph generate(std::string_view text, const LinkSpec& link);

}  // namespace fabemu
