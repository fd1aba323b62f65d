// The link packet that carries credits.
#pragma once

#include <array>
#include <optional>

#include "dataplane/wire/identifiers.h"

namespace fabemu::wire {

constexpr uint32_t kFlowControlSize = 6;
constexpr uint32_t kBlockSize = 64;

/// The credits that a packet of this many bytes takes.
constexpr uint16_t blocks_of(uint32_t frame_size) {
    return static_cast<uint16_t>((frame_size + kBlockSize - 1) / kBlockSize);
}

struct FlowControl {
    bool initial = false;  ///< the first one on its lane since the link came up
    Vl vl = 0;
    uint16_t fctbs = 0;  ///< blocks that the sender has sent, modulo 4096
    uint16_t fccl = 0;   ///< the block count up to which the other end may send, modulo 4096

    bool operator==(const FlowControl&) const = default;
};

std::array<uint8_t, kFlowControlSize> emit(const FlowControl& packet);

/// Empty if the size, the operand or the CRC is wrong.
std::optional<FlowControl> parse_flow_control(ByteView bytes);

}  // namespace fabemu::wire
