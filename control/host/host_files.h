// The files that the preload library shows to a host's programs in place of the kernel's.
#pragma once

#include <filesystem>

#include "control/run/fabric.h"

namespace fabemu {

/// Writes sys/ and dev/ for one host below the lab's folder.
void write_host_tree(const std::filesystem::path& lab_folder, const Fabric& fabric, const Host& host);

/// Writes the table by which names and fabric addresses map onto the block that starts at `loopback_block`.
void write_address_file(const std::filesystem::path& lab_folder, const Graph& graph, uint32_t loopback_block);

}  // namespace fabemu
