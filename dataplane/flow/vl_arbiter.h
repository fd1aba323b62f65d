// Chooses the data VL that sends next, from a high-priority and a low-priority table of weights.
#pragma once

#include <optional>

#include "dataplane/engine/port_settings.h"

namespace fabemu {

/// Bit n stands for VL n.
using VlMask = uint16_t;

constexpr VlMask mask_of(Vl vl) {
    return static_cast<VlMask>(1U << vl);
}

class VlArbiter {
public:
    /// `ready` has the VLs with a packet and the credits for it. Empty if no entry of the tables names one of them.
    std::optional<Vl> choose(const VlArbitration& tables, VlMask ready);

    /// Accounts for the packet that the chosen VL sent.
    void charge(uint32_t frame_size);

private:
    /// Weighted round robin. An entry goes on while it has weight left, so its last packet may overshoot.
    struct Cursor {
        uint8_t entry = VlArbitration::kEntries - 1;
        int32_t bytes_left = 0;

        std::optional<Vl> choose(const VlArbitration::Table& table, VlMask ready);
    };

    Cursor high_;
    Cursor low_;
    bool chose_high_ = false;
    uint64_t high_bytes_ = 0;  // since low priority last had its chance
};

}  // namespace fabemu
