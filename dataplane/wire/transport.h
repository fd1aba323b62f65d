// What every framing carries alike: the BTH, the headers after it and the payload, and the GRH or IPv6 header before.
#pragma once

#include "dataplane/wire/headers.h"

namespace fabemu::wire {

/// `out` must be zeroed, and have room for `Headers::transport_size`. The ICRC is left to the caller.
void emit_transport(const Headers& headers, ByteView payload, ByteSpan out);

/// `bytes` go from the BTH up to the ICRC. Adds what they hold to `headers`, and returns the payload.
std::variant<ByteView, ParseError> parse_transport(Headers& headers, ByteView bytes);

inline std::variant<Frame, ParseError> as_frame(const Headers& headers,
                                                const std::variant<ByteView, ParseError>& payload) {
    if (const auto* error = std::get_if<ParseError>(&payload)) return *error;
    return Frame{headers, std::get<ByteView>(payload)};
}

/// A GRH has the layout of an IPv6 header. `following` counts the bytes after it, to the end of the ICRC.
void emit_ipv6(const Grh& grh, uint32_t following, uint8_t next_header, ByteSpan out);
Grh parse_ipv6(ByteView bytes);

constexpr Field kIpv6Length{32, 16};
constexpr Field kIpv6NextHeader{48, 8};

/// The next header of a GRH.
constexpr uint8_t kIbaTransport = 0x1B;

// CRCs are the one thing that is sent low byte first.
void put_crc(ByteSpan out, uint32_t crc);
uint32_t get_crc(ByteView bytes);

}  // namespace fabemu::wire
