// The reliable multi-packet protocol, by which a management message can be longer than one MAD.
#pragma once

#include "dataplane/wire/smp.h"

namespace fabemu::wire::rmpp {

constexpr Field kVersion{192, 8};
constexpr Field kType{200, 8};
constexpr Field kResponseTime{208, 5};
constexpr Field kLast{213, 1};
constexpr Field kFirst{214, 1};
constexpr Field kActive{215, 1};
constexpr Field kStatus{216, 8};
constexpr Field kSegment{224, 32};
constexpr Field kPayloadLength{256, 32};  // of all segments in the first, and of itself in the last
constexpr Field kWindowEnd{256, 32};      // in an ACK

enum Type : uint8_t { kData = 1, kAck, kStop, kAbort };
enum Status : uint8_t { kNoResources = 1, kTooManyRetries = 126 };
constexpr uint8_t kNoResponseTime = 0x1F;

/// Payload lengths count from here, and so include the class's own header in each segment.
constexpr size_t kHeaderEnd = 36;

constexpr Field kVendor{296, 24};  // of the classes that have one

constexpr bool has_vendor(uint8_t management_class) {
    return management_class >= UMAD_CLASS_VENDOR_RANGE2_START && management_class <= UMAD_CLASS_VENDOR_RANGE2_END;
}

/// The bytes that every segment repeats. 0 for a class that has no RMPP header.
constexpr size_t header_size(uint8_t management_class) {
    switch (management_class) {
        case UMAD_CLASS_SUBN_ADM: return 56;
        case UMAD_CLASS_DEVICE_MGMT:
        case UMAD_CLASS_DEVICE_ADM:
        case UMAD_CLASS_BIS: return 64;
        default: return has_vendor(management_class) ? 40 : 0;
    }
}

constexpr bool is_active(ByteView mad) {
    return header_size(get<uint8_t>(mad, smp::kClass)) != 0 && get<bool>(mad, kActive);
}

}  // namespace fabemu::wire::rmpp
