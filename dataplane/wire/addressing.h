// The addresses of an Ethernet fabric. All of an adapter's follow from its number, so they depend only on the topology.
#pragma once

#include <cstring>

#include "dataplane/wire/identifiers.h"

namespace fabemu {

/// An adapter's place in the topology, from 1.
enum class Station : uint32_t { none = 0 };
using Mac = std::array<uint8_t, 6>;

/// 198.18.0.0/15 is set aside for benchmarks (RFC 2544), so no real host has one of these.
constexpr uint32_t kFabricNetwork = 198U << 24 | 18U << 16;
constexpr uint32_t kFabricAddresses = 1U << 17;

namespace gid_form {
constexpr uint64_t kUniqueLocalPrefix = 0xFDFA'B000'0000'0000;
constexpr uint64_t kMappedIpv4 = uint64_t{0xFFFF} << 32;
constexpr uint64_t kEui64 = 0x00FA'B0FF'FE00'0000;  // of the adapter's MAC

inline uint64_t half(const Gid& gid, size_t index) {
    uint64_t word = 0;
    std::memcpy(&word, &gid[8 * index], sizeof word);
    return __builtin_bswap64(word);
}
}  // namespace gid_form

/// ::ffff:198.18.0.1 and on.
constexpr Gid ipv4_gid(Station station) {
    return make_gid(0, Guid{gid_form::kMappedIpv4 | (kFabricNetwork + raw(station))});
}

/// fdfa:b000::1 and on.
constexpr Gid ipv6_gid(Station station) {
    return make_gid(gid_form::kUniqueLocalPrefix, Guid{raw(station)});
}

constexpr Gid link_local_gid(Station station) {
    return make_gid(kLinkLocalPrefix, Guid{gid_form::kEui64 | raw(station)});
}

inline bool is_ipv4(const Gid& gid) {
    return gid_form::half(gid, 0) == 0 && gid_form::half(gid, 1) >> 32 == 0xFFFF;
}

inline bool is_link_local(const Gid& gid) {
    return gid_form::half(gid, 0) == kLinkLocalPrefix;
}

/// Whose address a GID of any of the three forms is.
inline Station station_of(const Gid& gid) {
    const uint64_t prefix = gid_form::half(gid, 0);
    const uint64_t number = gid_form::half(gid, 1) % kFabricAddresses;
    const uint64_t rest = gid_form::half(gid, 1) - number;
    const bool known = prefix == 0                  ? rest == (gid_form::kMappedIpv4 | kFabricNetwork)
                       : prefix == kLinkLocalPrefix ? rest == gid_form::kEui64
                                                    : prefix == gid_form::kUniqueLocalPrefix && rest == 0;
    return known ? static_cast<Station>(number) : Station::none;
}

/// An adapter's is 02:fa:b0 and its station. A switch has one for all its ports.
constexpr Mac make_mac(bool of_switch, uint32_t number) {
    Mac mac{0x02, 0xFA, static_cast<uint8_t>(of_switch ? 0xB1 : 0xB0)};
    wire::set(mac, {24, 24}, number);
    return mac;
}

}  // namespace fabemu
