// The files that the preload library shows to a host's programs in place of the kernel's.
#pragma once

#include <filesystem>

#include "control/abi/lab_files.h"
#include "control/run/fabric.h"

namespace fabemu {

/// sys/ and dev/ for one host, below the lab's folder. The files that describe its ports are kept up to date.
class HostTree final : private PortWatcher {
public:
    HostTree(const std::filesystem::path& lab_folder, const Fabric& fabric, const Host& host);
    HostTree(const HostTree&) = delete;
    HostTree& operator=(const HostTree&) = delete;
    ~HostTree() override;

private:
    void on_port_change() override;

    std::vector<std::pair<Adapter*, std::filesystem::path>> ports_;
};

/// Writes the table by which names and fabric addresses map onto the block that starts at `loopback_block`.
std::vector<abi::AddressRecord> address_records(const Fabric& fabric, uint32_t loopback_block);
void write_address_file(const std::filesystem::path& lab_folder, const std::vector<abi::AddressRecord>& records);

}  // namespace fabemu
