// The layout of a flow-control packet.
#include "dataplane/wire/flow_control.h"

#include "dataplane/wire/crc.h"

namespace fabemu::wire {
namespace {

constexpr Field kOperand{0, 4};
constexpr Field kFctbs{4, 12};
constexpr Field kCreditVl{16, 4};
constexpr Field kFccl{20, 12};
constexpr Field kCrc{32, 16};

uint16_t crc_low_byte_first(ByteView bytes) {
    return __builtin_bswap16(variant_crc(bytes.first(kCrc.first_byte())));
}

}  // namespace

std::array<uint8_t, kFlowControlSize> emit(const FlowControl& packet) {
    std::array<uint8_t, kFlowControlSize> bytes{};
    set(bytes, kOperand, packet.initial);
    set(bytes, kFctbs, packet.fctbs);
    set(bytes, kCreditVl, packet.vl);
    set(bytes, kFccl, packet.fccl);
    set(bytes, kCrc, crc_low_byte_first(bytes));
    return bytes;
}

std::optional<FlowControl> parse_flow_control(ByteView bytes) {
    if (bytes.size() != kFlowControlSize || get(bytes, kOperand) > 1) return std::nullopt;
    if (get(bytes, kCrc) != crc_low_byte_first(bytes)) return std::nullopt;
    return FlowControl{get<bool>(bytes, kOperand), get<Vl>(bytes, kCreditVl), get<uint16_t>(bytes, kFctbs),
                       get<uint16_t>(bytes, kFccl)};
}

}  // namespace fabemu::wire
