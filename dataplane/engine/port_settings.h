// What a subnet manager programs into a port, with the values that it has at power-on.
#pragma once

#include <array>
#include <map>
#include <string_view>

#include "dataplane/engine/units.h"
#include "dataplane/wire/identifiers.h"

namespace fabemu {

enum class PortState : uint8_t { down = 1, init = 2, armed = 3, active = 4 };

constexpr std::string_view name_of(PortState state) {
    constexpr std::array<std::string_view, 4> kNames{"Down", "Init", "Armed", "Active"};
    return kNames.at(raw(state) - 1U);
}

using SlToVl = std::array<Vl, kServiceLevels>;

struct VlArbitration {
    static constexpr size_t kEntries = 16;
    static constexpr uint8_t kNoLimit = 255;

    struct Entry {
        Vl vl = 0;
        uint8_t weight = 0;  ///< in units of 64 bytes; an entry of 0 is skipped
    };
    using Table = std::array<Entry, kEntries>;

    Table high{};
    Table low{{{0, 1}}};
    uint8_t high_limit = 0;  ///< how much high-priority traffic may pass a waiting low-priority packet, in 4 KB
};

/// Codes from this one up mean that packets may wait for ever.
constexpr uint8_t kHoqLifeOff = 0x14;

struct PortSettings {
    PortState state = PortState::down;
    uint8_t operational_vls = 1;
    uint8_t hoq_life = kHoqLifeOff;
    uint8_t subnet_timeout = 0;
    uint16_t mtu = 256;
    Lid lid = Lid::none;
    Lid sm_lid = Lid::none;
    SlToVl sl_to_vl{};
    VlArbitration arbitration;
    uint64_t gid_prefix = kLinkLocalPrefix;

    /// A switch has a table for each pair of ports. Only those that were set one by one take room.
    std::map<PortNumber, SlToVl> sl_to_vl_by_input;

    [[nodiscard]] const SlToVl& lanes_from(PortNumber input) const {
        const auto own = sl_to_vl_by_input.find(input);
        return own == sl_to_vl_by_input.end() ? sl_to_vl : own->second;
    }
};

}  // namespace fabemu
