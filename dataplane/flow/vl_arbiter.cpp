// Two-level weighted arbitration.
#include "dataplane/flow/vl_arbiter.h"

namespace fabemu {
namespace {

constexpr int32_t kWeightUnit = 64;
constexpr uint64_t kHighLimitUnit = 4096;

}  // namespace

std::optional<Vl> VlArbiter::Cursor::choose(const VlArbitration::Table& table, VlMask ready) {
    if (bytes_left > 0 && (ready & mask_of(table[entry].vl)) != 0) return table[entry].vl;
    for (size_t step = 1; step <= table.size(); ++step) {
        const size_t next = (entry + step) % table.size();
        if (table[next].weight != 0 && (ready & mask_of(table[next].vl)) != 0) {
            entry = static_cast<uint8_t>(next);
            bytes_left = table[next].weight * kWeightUnit;
            return table[next].vl;
        }
    }
    return std::nullopt;
}

std::optional<Vl> VlArbiter::choose(const VlArbitration& tables, VlMask ready) {
    // The limit is tested before a packet, not after, so a limit of 0 still lets one through.
    const bool low_is_due =
        tables.high_limit != VlArbitration::kNoLimit && high_bytes_ > tables.high_limit * kHighLimitUnit;
    chose_high_ = false;
    if (low_is_due) {
        high_bytes_ = 0;
        if (const auto vl = low_.choose(tables.low, ready)) return vl;
    }
    if (const auto vl = high_.choose(tables.high, ready)) {
        chose_high_ = true;
        return vl;
    }
    high_bytes_ = 0;
    return low_.choose(tables.low, ready);
}

void VlArbiter::charge(uint32_t frame_size) {
    (chose_high_ ? high_ : low_).bytes_left -= static_cast<int32_t>(frame_size);
    if (chose_high_) high_bytes_ += frame_size;
}

}  // namespace fabemu
