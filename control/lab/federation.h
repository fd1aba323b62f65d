// A wired lab is many processes, each of which knows its own nodes. These put a request to those that it concerns, and
// make one answer of theirs. For any other lab they simply ask it.
#pragma once

#include "control/lab/client.h"

namespace fabemu {

/// For "status", "show" and "fault".
json::value ask_lab(const std::string& lab, const json::object& request, int patience_ms = LabClient::kPatienceMs);

/// The process that runs a node.
LabClient client_for_node(const std::string& lab, const std::string& node);

bool has_switch_process(const std::string& lab, const std::string& name);

}  // namespace fabemu
