// What `exec` and `shell` have in common.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace fabemu::cli {

/// This process becomes a program of a host, or of a wired lab's switch. Throws InputError or LaunchError.
[[noreturn]] void become_program_of(const std::string& lab, const std::string& host,
                                    const std::vector<std::string>& program,
                                    const std::function<void()>& on_entered = {});

}  // namespace fabemu::cli
