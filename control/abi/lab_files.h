// How a program finds its lab: two environment variables, and the files in the lab's folder.
#pragma once

#include <array>
#include <cstdint>

namespace fabemu::abi {

constexpr const char* kLabFolderVariable = "FABEMU_LAB_DIR";
constexpr const char* kHostVariable = "FABEMU_HOST";

constexpr const char* kDeviceSocket = "devices";
constexpr const char* kGatewaySocket = "gateway";
constexpr const char* kAddressFile = "addresses";
/// Below this, a folder for each host stands in for parts of /sys and /dev.
constexpr const char* kHostsFolder = "hosts";

constexpr unsigned kUverbsMajor = 231;
constexpr unsigned kUverbsFirstMinor = 192;
constexpr unsigned kIssmFirstMinor = 64;  ///< with the same major, as umad has from 0
constexpr unsigned kMiscMajor = 10;
constexpr unsigned kRdmaCmMinor = 121;

/// The network interface of a host's adapter n is this and n.
constexpr const char* kNetdevPrefix = "fab";

using HostName = std::array<char, 64>;  ///< ends in a zero

// Adapter n has the address 198.18.0.1 + n. That block is set aside for benchmarks (RFC 2544), so no real host has one
// of them. Sockets use the same offsets in a block of 127.0.0.0/8 that belongs to the lab. All are in host byte order.
constexpr uint32_t kFabricBlock = 198U << 24 | 18U << 16;
constexpr uint32_t kBlockSize = 1U << 17;
constexpr uint32_t kLoopbackNetwork = 127U << 24;
constexpr uint32_t kLoopbackBlocks = (1U << 24) / kBlockSize;

/// The address file is an array of these, by offset within the block.
struct AddressRecord {
    HostName host;      ///< empty at offset 0, which no adapter has
    uint32_t loopback;  ///< the one address that all of the host's sockets really use
    bool is_remote;     ///< its sockets are elsewhere, and the lab's gateway stands in for them at that address
};

/// A datagram that asks the gateway for a way to a remote host's TCP port. The answer is the port to connect to on that
/// host's loopback address, in two bytes, or 0.
struct GatewayRequest {
    uint32_t own = 0;  ///< an offset, as is the next
    uint32_t remote = 0;
    uint16_t port = 0;
};

}  // namespace fabemu::abi
