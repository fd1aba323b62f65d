// Host memory as an adapter sees it: protection domains, and the regions that keys give access to.
#pragma once

#include <optional>
#include <vector>

#include "dataplane/wire/bytes.h"

namespace fabemu {

struct Extent {
    uint64_t address;
    uint64_t length;
};

/// An address space that an adapter reaches by DMA. Both sides of a transfer add up to the same length.
class HostMemory {
public:
    virtual ~HostMemory() = default;
    [[nodiscard]] virtual bool read(std::span<const Extent> from, std::span<const ByteSpan> into) = 0;
    [[nodiscard]] virtual bool write(std::span<const Extent> to, std::span<const ByteView> from) = 0;

    /// After a failed transfer: whether that was because the whole address space has gone with its program.
    [[nodiscard]] virtual bool vanished() const { return false; }
};

struct ProtectionDomain {
    HostMemory* memory = nullptr;  ///< null for traffic that has lengths but no bytes
};

/// A piece of a region, by the region's own addresses.
struct Sge {
    uint64_t address = 0;
    uint32_t length = 0;
    uint32_t key = 0;
};

struct MemoryRegion {
    const ProtectionDomain* domain = nullptr;
    uint64_t host_address = 0;
    uint64_t iova = 0;
    uint64_t length = 0;
    unsigned access = 0;  ///< ibv_access_flags
};

class RegionTable {
public:
    static constexpr uint32_t kCapacity = 1U << 20;

    /// The region's key, both local and remote. Empty if the table is full.
    std::optional<uint32_t> add(const MemoryRegion& region);
    void remove(uint32_t key);
    [[nodiscard]] size_t size() const { return slots_.size() - free_.size(); }

    /// The host address of `piece`, if its key is live, belongs to `domain`, grants `access` and covers it.
    [[nodiscard]] std::optional<uint64_t> translate(const ProtectionDomain& domain, const Sge& piece,
                                                    unsigned access) const;

private:
    struct Slot {
        MemoryRegion region;
        uint32_t key = 0;
    };

    std::vector<Slot> slots_;
    std::vector<uint32_t> free_;
};

}  // namespace fabemu
