// The two steps by which this process becomes a program of a host, for `exec` and `shell`.
#pragma once

#include "control/lab/process.h"

namespace fabemu::cli {

/// Tells the lab, which throws InputError if it has no such host.
Environment enter_host(const std::string& lab, const std::string& host);

[[noreturn]] void become(const std::vector<std::string>& program, const Environment& environment);

}  // namespace fabemu::cli
