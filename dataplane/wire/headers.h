// The parsed headers of an InfiniBand packet, and their conversion to and from wire bytes.
#pragma once

#include <optional>
#include <variant>

#include "dataplane/wire/bytes.h"
#include "dataplane/wire/identifiers.h"
#include "dataplane/wire/opcode.h"

namespace fabemu::wire {

constexpr uint32_t kLrhSize = 8;
constexpr uint32_t kGrhSize = 40;
constexpr uint32_t kBthSize = 12;
constexpr uint32_t kIcrcSize = 4;
constexpr uint32_t kVcrcSize = 2;
constexpr uint32_t kMaxFrameSize = kLrhSize + kGrhSize + kBthSize + 28 + kMaxMtu + kIcrcSize + kVcrcSize;
constexpr uint32_t kPsnMask = 0xFF'FFFF;

struct Lrh {
    Lid dlid{};
    Lid slid{};
    Vl vl = 0;
    Sl sl = 0;
};

struct Grh {
    Gid source{};
    Gid destination{};
    uint32_t flow_label = 0;
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 0;
};

struct Bth {
    uint8_t opcode = 0;
    bool solicited = false;
    bool migrated = false;
    bool ack_request = false;
    uint16_t pkey = kDefaultPkey;
    Qpn destination{};
    uint32_t psn = 0;
};

struct Deth {
    uint32_t qkey = 0;
    Qpn source{};
};

/// Also the address and key of an AtomicETH, which has no length.
struct Reth {
    uint64_t address = 0;
    uint32_t rkey = 0;
    uint32_t length = 0;
};

/// The operands of an AtomicETH. An AtomicAckETH returns the original value in `value`.
struct AtomicOperands {
    uint64_t value = 0;
    uint64_t compare = 0;
};

struct Aeth {
    enum Kind : uint8_t { kAck = 0x00, kRnrNak = 0x20, kNak = 0x60 };
    enum Nak : uint8_t { kSequenceError, kInvalidRequest, kAccessError, kOperationalError };
    /// The credit count with which a responder opts out of end-to-end flow control.
    static constexpr uint8_t kNoCredits = 0x1F;

    uint8_t syndrome = 0;
    uint32_t msn = 0;

    [[nodiscard]] Kind kind() const { return static_cast<Kind>(syndrome & 0x60); }
    [[nodiscard]] uint8_t code() const { return syndrome & 0x1F; }
};

/// The opcode says which of the members after `bth` are present.
struct Headers {
    Lrh lrh;
    Bth bth;
    Deth deth;
    Aeth aeth;
    uint32_t immediate = 0;
    Reth reth;
    AtomicOperands atomic;
    std::optional<Grh> grh;

    [[nodiscard]] const OpcodeInfo& info() const { return kOpcodes[bth.opcode]; }

    /// Bytes on the wire, from the LRH to the VCRC.
    [[nodiscard]] uint32_t frame_size(uint32_t payload) const {
        return kLrhSize + (grh ? kGrhSize : 0) + kBthSize + info().extension_size() + (payload + 3) / 4 * 4 +
               kIcrcSize + kVcrcSize;
    }
};

struct Frame {
    Headers headers;
    ByteView payload;
};

enum class ParseError : uint8_t { truncated, wrong_length, not_transport, unknown_opcode, bad_vcrc, bad_icrc };

/// Writes a whole packet with both CRCs, and returns the part of `out` that it took.
ByteSpan emit(const Headers& headers, ByteView payload, ByteSpan out);

/// Writes only the GRH, as a UD receive buffer gets it.
void emit_grh(const Headers& headers, uint32_t payload_size, ByteSpan out);

std::variant<Frame, ParseError> parse(ByteView bytes);

}  // namespace fabemu::wire
