// The start of the file that an open device shares with its lab. The rings follow. The lab trusts none of it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace fabemu::abi {

constexpr uint32_t kMaxQueuePairs = 1U << 16;
constexpr uint32_t kMaxInlineBytes = 1024;

/// Lets a program post sends without a system call, as it does on hardware.
class Doorbells {
public:
    /// A bell stands for every queue pair whose handle is equal to it modulo this.
    static constexpr uint32_t kBells = 64 * 64;

    /// True if the lab is asleep, and this caller has to wake it.
    [[nodiscard]] bool ring(uint32_t handle) {
        const uint32_t bell = handle % kBells;
        words_[bell / 64].fetch_or(uint64_t{1} << bell % 64);
        summary_.fetch_or(uint64_t{1} << bell / 64);
        return asleep_.load() != 0 && asleep_.exchange(0) != 0;
    }

    [[nodiscard]] bool any() const { return summary_.load() != 0; }

    template <class Visitor>
    void take(Visitor visit) {
        for (uint64_t rung = summary_.exchange(0); rung != 0; rung &= rung - 1) {
            const auto word = static_cast<uint32_t>(__builtin_ctzll(rung));
            for (uint64_t bits = words_[word].exchange(0); bits != 0; bits &= bits - 1) {
                visit(word * 64 + static_cast<uint32_t>(__builtin_ctzll(bits)));
            }
        }
    }

    /// The lab sets this and then looks at `any` once more, while a ringer does the two the other way round.
    /// So one of them sees the other.
    void set_asleep(bool asleep) { asleep_.store(asleep ? 1 : 0); }

private:
    std::atomic<uint64_t> summary_;
    std::atomic<uint32_t> asleep_;
    alignas(64) std::array<std::atomic<uint64_t>, 64> words_;
};

/// Where a ring is in the shared file.
struct RingPlace {
    uint64_t offset;
    uint64_t size;
};

/// All that the preload library needs to flush a queue pair when the lab has died. Unused if `qpn` is 0.
struct QueuePairRecord {
    uint32_t qpn;
    RingPlace send;
    RingPlace send_completions;
    RingPlace receive;
    RingPlace receive_completions;
};

struct ControlPage {
    Doorbells doorbells;
    uint32_t record_count;
    std::array<QueuePairRecord, kMaxQueuePairs> records;  ///< by handle; the file is sparse
};

}  // namespace fabemu::abi
