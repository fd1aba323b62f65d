// A switch stores a multicast packet once. Its copies share that room, which is free when the last of them has gone.
#pragma once

#include <cstdint>
#include <vector>

namespace fabemu {

class Shares {
public:
    /// A number for `Packet::share`, never 0.
    uint32_t open(uint32_t copies) {
        if (free_.empty()) {
            copies_.push_back(0);
            free_.push_back(static_cast<uint32_t>(copies_.size()));
        }
        const uint32_t share = free_.back();
        free_.pop_back();
        copies_[share - 1] = copies;
        return share;
    }

    /// A packet has left or been dropped. True if its room is free now.
    bool give_up(uint32_t share) {
        if (share == 0) [[likely]]
            return true;
        if (--copies_[share - 1] != 0) return false;
        free_.push_back(share);
        return true;
    }

private:
    std::vector<uint32_t> copies_;
    std::vector<uint32_t> free_;
};

}  // namespace fabemu
