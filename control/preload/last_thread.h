// A process ends with its last thread. The library's own threads must not count.
#pragma once

#include "control/abi/unique_fd.h"

namespace fabemu::preload {

/// The name by which the library's threads are told from the program's.
constexpr const char* kOwnThreadName = "fabemu-preload";

/// Opens a file of /proc/self, or of a thread that lasts as long as the process if the main one has exited.
UniqueFd open_process_file(const char* name, int flags);

}  // namespace fabemu::preload
