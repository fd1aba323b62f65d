// sysfs, in the kernel's formats.
#include "control/host/host_files.h"

#include <fmt/format.h>
#include <rdma/rdma_user_cm.h>

#include <fstream>

#include "control/abi/lab_files.h"
#include "control/host/interface_files.h"
#include "control/host/system_error.h"
#include "control/host/uverbs_layouts.h"

namespace fabemu {
namespace {

namespace fs = std::filesystem;

constexpr int kRxeAbiVersion = 2;

/// A program that reads the file meanwhile sees the old content or the new.
void write_file(const fs::path& path, std::string_view content) {
    fs::create_directories(path.parent_path());
    const fs::path next = path.parent_path() / ".next";
    std::ofstream file(next, std::ios::binary);
    if (!file.write(content.data(), static_cast<std::streamsize>(content.size())).flush())
        throw_errno(errno, "cannot write " + path.string());
    fs::rename(next, path);
}

template <class... Args>
void write_line(const fs::path& path, fmt::format_string<Args...> format, Args&&... args) {
    write_file(path, fmt::format(format, std::forward<Args>(args)...) + "\n");
}

std::string in_groups(uint64_t value) {
    return fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", value >> 48, value >> 32 & 0xFFFF, value >> 16 & 0xFFFF,
                       value & 0xFFFF);
}

void write_port_state(const fs::path& folder, const Adapter& adapter) {
    constexpr std::array<std::string_view, 5> kStates{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"};
    constexpr std::array<std::string_view, 6> kPhysicalStates{
        "", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp"};
    const ib_uverbs_query_port_resp port = describe_port(adapter);
    const LinkSpeed& speed = adapter.port().link().speed;
    write_line(folder / "state", "{}: {}", port.state, kStates.at(port.state));
    write_line(folder / "phys_state", "{}: {}", port.phys_state, kPhysicalStates.at(port.phys_state));
    write_line(folder / "lid", "{:#x}", port.lid);
    write_line(folder / "lid_mask_count", "{}", port.lmc);
    write_line(folder / "sm_lid", "{:#x}", port.sm_lid);
    write_line(folder / "sm_sl", "{}", port.sm_sl);
    write_line(folder / "cap_mask", "{:#010x}", port.port_cap_flags);
    write_line(folder / "rate", "{} Gb/sec ({}X {})", speed.lane->nominal_gbps * speed.width->lanes, speed.width->lanes,
               speed.lane->name);
}

void write_port(const fs::path& folder, const Adapter& adapter, const std::string& netdev) {
    write_port_state(folder, adapter);
    write_line(folder / "link_layer", "{}", adapter.is_ethernet() ? "Ethernet" : "InfiniBand");
    size_t index = 0;
    std::vector<GidEntry> table = adapter.gids();
    table.resize(DeviceLimits::kGids);
    for (const GidEntry& entry : table) {
        const std::string name = std::to_string(index++);
        write_line(folder / "gids" / name, "{}:{}", in_groups(gid_form::half(entry.gid, 0)),
                   in_groups(gid_form::half(entry.gid, 1)));
        write_line(folder / "gid_attrs/types" / name, "{}",
                   entry.network >= wire::Network::ipv4 ? "RoCE v2" : "IB/RoCE v1");
        if (adapter.is_ethernet() && entry.gid != Gid{}) write_line(folder / "gid_attrs/ndevs" / name, "{}", netdev);
    }
    write_line(folder / "pkeys/0", "{:#x}", kDefaultPkey);
}

void write_device(const fs::path& root, const Adapter& adapter, const std::string& host, const std::string& name,
                  size_t index) {
    const fs::path device = root / "sys/class/infiniband" / name;
    write_line(device / "node_type", "1: CA");
    write_line(device / "node_guid", "{}", in_groups(raw(adapter.guid())));
    write_line(device / "sys_image_guid", "{}", in_groups(raw(adapter.guid())));
    write_line(device / "node_desc", "{} {}", host, name);
    write_line(device / "fw_ver", "1.0.0");
    write_line(device / "hw_rev", "0");
    write_line(device / "hca_type", "fabemu");
    write_line(device / "board_id", "fabemu");
    write_line(device / "device/modalias", "rdma_device:Nrxe");  // has libibverbs pick the rxe provider
    const std::string netdev = fmt::format("{}{}", abi::kNetdevPrefix, index);
    write_line(device / "device/net" / netdev / "dev_port", "0");
    write_port(device / "ports/1", adapter, netdev);

    const std::string node = fmt::format("uverbs{}", index);
    const fs::path verbs = root / "sys/class/infiniband_verbs" / node;
    write_line(verbs / "ibdev", "{}", name);
    write_line(verbs / "abi_version", "{}", kRxeAbiVersion);
    write_line(verbs / "dev", "{}:{}", abi::kUverbsMajor, abi::kUverbsFirstMinor + index);
    write_file(root / "dev/infiniband" / node, "");
}

}  // namespace

HostTree::HostTree(const fs::path& lab_folder, const Fabric& fabric, const Host& host) {
    const fs::path root = lab_folder / abi::kHostsFolder / host.name;
    write_line(root / "sys/class/infiniband_verbs/abi_version", "{}", IB_USER_VERBS_ABI_VERSION);
    write_line(root / "sys/class/misc/rdma_cm/abi_version", "{}", RDMA_USER_CM_ABI_VERSION);
    write_line(root / "sys/class/misc/rdma_cm/dev", "{}:{}", abi::kMiscMajor, abi::kRdmaCmMinor);
    write_file(root / "dev/infiniband/rdma_cm", "");
    for (size_t index = 0; index < host.adapters.size(); ++index) {
        const NodeIndex node = host.adapters[index];
        write_device(root, fabric.adapter(node), host.name, fabric.graph()[node].device, index);
        ports_.emplace_back(&fabric.adapter(node),
                            root / "sys/class/infiniband" / fabric.graph()[node].device / "ports/1");
    }
    write_interface_files(root, fabric, host);
    for (const auto& port : ports_) port.first->add_watcher(*this);
}

HostTree::~HostTree() {
    for (const auto& port : ports_) port.first->remove_watcher(*this);
}

void HostTree::on_port_change() {
    try {
        for (const auto& [adapter, folder] : ports_) write_port_state(folder, *adapter);
    } catch (const std::system_error& error) {  // stale files are no reason to end the fabric
        fmt::print(stderr, "fabemu: {}\n", error.what());
    }
}

std::vector<abi::AddressRecord> address_records(const Fabric& fabric, uint32_t loopback_block) {
    const Graph& graph = fabric.graph();
    const Placement& placement = fabric.placement();
    static_assert(Graph::kMaxNodes < abi::kBlockSize - 1);
    static_assert(abi::kFabricBlock == kFabricNetwork && abi::kBlockSize == kFabricAddresses);
    std::vector<abi::AddressRecord> records(graph.adapters().size() + 1);
    for (const Host& host : graph.hosts()) {
        for (const NodeIndex adapter : host.adapters) {
            abi::AddressRecord& record = records[graph[adapter].ordinal + 1];
            host.name.copy(record.host.data(), record.host.size() - 1);
            record.loopback = loopback_block + graph[host.adapters.front()].ordinal + 1;
            record.is_remote = !placement.is_here(adapter) || placement.role(adapter) != Placement::Role::emulated;
        }
    }
    return records;
}

void write_address_file(const fs::path& lab_folder, const std::vector<abi::AddressRecord>& records) {
    write_file(lab_folder / abi::kAddressFile,
               {reinterpret_cast<const char*>(records.data()), records.size() * sizeof records[0]});
}

}  // namespace fabemu
