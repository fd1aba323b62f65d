// The ICRC through ISA-L, and the VCRC by table.
#include "dataplane/wire/crc.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

#include "dataplane/wire/headers.h"

namespace fabemu::wire {
namespace {

// kVcrcTables[n][b] is the remainder of byte b followed by n zero bytes, so that eight bytes go in one step.
constexpr auto kVcrcTables = [] {
    constexpr unsigned kReflectedPolynomial = 0xD008;  // 0x100B
    std::array<std::array<uint16_t, 256>, 8> tables{};
    for (unsigned byte = 0; byte < 256; ++byte) {
        unsigned crc = byte;
        for (auto& table : tables) {
            for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kReflectedPolynomial : 0);
            table[byte] = static_cast<uint16_t>(crc);
        }
    }
    return tables;
}();

}  // namespace

uint32_t invariant_crc(ByteView packet, bool has_grh) {
    // Whatever a switch or router may rewrite counts as ones.
    constexpr uint64_t kOnes = ~uint64_t{0};
    std::array<uint8_t, kLrhSize + kGrhSize + kBthSize> copy{};
    const ByteSpan masked = ByteSpan(copy).first(has_grh ? copy.size() : kLrhSize + kBthSize);
    if (packet.size() < masked.size()) throw std::out_of_range("packet is shorter than its headers");
    std::copy_n(packet.begin(), masked.size(), masked.begin());
    if (has_grh) {
        set(masked, {0, 64}, kOnes);
        set(masked.subspan(kLrhSize), {4, 28}, kOnes);  // traffic class and flow label
        set(masked.subspan(kLrhSize), {56, 8}, kOnes);  // hop limit
    } else {
        set(masked, {0, 4}, kOnes);  // VL
    }
    set(masked.last(kBthSize), {32, 8}, kOnes);  // FECN, BECN

    const ByteView rest = packet.subspan(masked.size());
    return crc32_gzip_refl(crc32_gzip_refl(0, masked.data(), masked.size()), rest.data(), rest.size());
}

uint16_t variant_crc(ByteView bytes) {
    unsigned crc = 0xFFFF;
    for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
        unsigned next = kVcrcTables[7][(crc ^ bytes[0]) & 0xFF] ^ kVcrcTables[6][crc >> 8 ^ bytes[1]];
        for (size_t i = 2; i < 8; ++i) next ^= kVcrcTables[7 - i][bytes[i]];
        crc = next;
    }
    for (const uint8_t byte : bytes) crc = crc >> 8 ^ kVcrcTables[0][(crc ^ byte) & 0xFF];
    return static_cast<uint16_t>(~crc);
}

}  // namespace fabemu::wire
