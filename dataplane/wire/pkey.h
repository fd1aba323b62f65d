// Partition keys: 15 bits name a partition, and the top one says that its holder is a full member.
#pragma once

#include <cstdint>

namespace fabemu {

constexpr uint16_t kFullMember = 0x8000;
constexpr uint16_t kDefaultPartition = 0x7FFF;
constexpr uint16_t kDefaultPkey = kFullMember | kDefaultPartition;

/// 0 is no partition, and marks an unused place in a table.
constexpr uint16_t partition_of(uint16_t pkey) {
    return pkey & kDefaultPartition;
}

constexpr bool is_full(uint16_t pkey) {
    return (pkey & kFullMember) != 0;
}

/// Limited members hear only full ones.
constexpr bool pkeys_match(uint16_t a, uint16_t b) {
    return partition_of(a) == partition_of(b) && partition_of(a) != 0 && (is_full(a) || is_full(b));
}

}  // namespace fabemu
