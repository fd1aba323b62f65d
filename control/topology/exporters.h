// A graph as text, for fabemu itself and for other tools.
#pragma once

#include "control/topology/graph.h"

namespace fabemu {

std::string to_yaml(const Graph& graph);
std::string to_ibnetdiscover(const Graph& graph);
std::string to_slurm(const Graph& graph);
std::string to_dot(const Graph& graph);

}  // namespace fabemu
