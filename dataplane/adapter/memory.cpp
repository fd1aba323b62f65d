// Keys are a slot number and a generation, so that a key stays dead when its slot is used again.
#include "dataplane/adapter/memory.h"

namespace fabemu {
namespace {

// No key is 0, which is what an unset one would be.
constexpr uint32_t first_key_of(size_t slot) {
    return static_cast<uint32_t>(slot + 1) << 8;
}
constexpr uint32_t slot_of(uint32_t key) {
    return (key >> 8) - 1;
}

}  // namespace

std::optional<uint32_t> RegionTable::add(const MemoryRegion& region) {
    if (free_.empty()) {
        if (slots_.size() == kCapacity) return std::nullopt;
        slots_.push_back({region, first_key_of(slots_.size())});
        return slots_.back().key;
    }
    Slot& slot = slots_[free_.back()];
    // Steps of two keep key + 1, the usual way to make a wrong key, from ever being a right one.
    slot = {region, first_key_of(free_.back()) | ((slot.key + 2) & 0xFF)};
    free_.pop_back();
    return slot.key;
}

void RegionTable::remove(uint32_t key) {
    slots_.at(slot_of(key)).region = {};
    free_.push_back(slot_of(key));
}

std::optional<uint64_t> RegionTable::translate(const ProtectionDomain& domain, const Sge& piece,
                                               unsigned access) const {
    if (slot_of(piece.key) >= slots_.size()) return std::nullopt;
    const auto& [region, key] = slots_[slot_of(piece.key)];
    if (key != piece.key || region.domain != &domain || (region.access & access) != access) return std::nullopt;
    const uint64_t offset = piece.address - region.iova;
    if (piece.address < region.iova || offset > region.length || piece.length > region.length - offset) {
        return std::nullopt;
    }
    return region.host_address + offset;
}

}  // namespace fabemu
