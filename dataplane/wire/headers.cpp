// The layout of each InfiniBand header.
#include "dataplane/wire/headers.h"

#include <algorithm>

#include "dataplane/wire/crc.h"

namespace fabemu::wire {
namespace {

constexpr Field kNextHeader{14, 2};
constexpr Field kPacketWords{37, 11};
constexpr Field kPadCount{10, 2};
constexpr unsigned kNextIsBth = 2;
constexpr unsigned kNextIsGrh = 3;

// Each layout is written once, and walked by a Reader to parse and by a Writer to emit.
struct Reader {
    ByteView bytes;
    template <class T>
    void field(Field place, T& value) const {
        value = get<T>(bytes, place);
    }
    void gid(size_t at, Gid& value) const { std::copy_n(&bytes[at], value.size(), value.begin()); }
};

struct Writer {
    ByteSpan bytes;
    template <class T>
    void field(Field place, T value) const {
        set(bytes, place, value);
    }
    void gid(size_t at, const Gid& value) const { std::copy(value.begin(), value.end(), &bytes[at]); }
};

void walk_lrh(auto io, auto& lrh) {
    io.field({0, 4}, lrh.vl);
    io.field({8, 4}, lrh.sl);
    io.field({16, 16}, lrh.dlid);
    io.field({48, 16}, lrh.slid);
}

void walk_grh(auto io, auto& grh) {
    io.field({4, 8}, grh.traffic_class);
    io.field({12, 20}, grh.flow_label);
    io.field({56, 8}, grh.hop_limit);
    io.gid(8, grh.source);
    io.gid(24, grh.destination);
}

void walk_bth(auto io, auto& bth) {
    io.field({0, 8}, bth.opcode);
    io.field({8, 1}, bth.solicited);
    io.field({9, 1}, bth.migrated);
    io.field({16, 16}, bth.pkey);
    io.field({40, 24}, bth.destination);
    io.field({64, 1}, bth.ack_request);
    io.field({72, 24}, bth.psn);
}

void walk_extensions(auto io, auto& headers) {
    const OpcodeInfo& info = headers.info();
    unsigned at = 0;
    const auto next = [&](unsigned width, auto& value) {
        io.field({at, width}, value);
        at += width;
    };
    if (info.has(kDeth)) {
        next(32, headers.deth.qkey);
        at += 8;
        next(24, headers.deth.source);
    }
    if (info.has(kReth) || info.has(kAtomicEth)) {
        next(64, headers.reth.address);
        next(32, headers.reth.rkey);
    }
    if (info.has(kReth)) next(32, headers.reth.length);
    if (info.has(kAtomicEth)) {
        next(64, headers.atomic.value);
        next(64, headers.atomic.compare);
    }
    if (info.has(kAeth)) {
        next(8, headers.aeth.syndrome);
        next(24, headers.aeth.msn);
    }
    if (info.has(kAtomicAckEth)) next(64, headers.atomic.value);
    if (info.has(kImmediate)) next(32, headers.immediate);
}

// CRCs are the one thing that InfiniBand sends low byte first.
void put_crc(ByteSpan out, uint32_t crc) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<uint8_t>(crc >> (8 * i));
}

uint32_t get_crc(ByteView bytes) {
    uint32_t crc = 0;
    for (size_t i = 0; i < bytes.size(); ++i) crc |= uint32_t{bytes[i]} << (8 * i);
    return crc;
}

}  // namespace

void emit_grh(const Headers& headers, uint32_t payload_size, ByteSpan out) {
    constexpr unsigned kIpVersion = 6;
    constexpr unsigned kIbaTransport = 0x1B;
    walk_grh(Writer{out}, headers.grh.value());
    set(out, {0, 4}, kIpVersion);
    set(out, {32, 16}, headers.frame_size(payload_size) - kLrhSize - kGrhSize - kVcrcSize);
    set(out, {48, 8}, kIbaTransport);
}

ByteSpan emit(const Headers& headers, ByteView payload, ByteSpan out) {
    const auto payload_size = static_cast<uint32_t>(payload.size());
    const uint32_t size = headers.frame_size(payload_size);
    if (size > out.size()) throw std::length_error("packet is larger than its buffer");
    const ByteSpan frame = out.first(size);
    std::fill(frame.begin(), frame.end(), 0);

    walk_lrh(Writer{frame}, headers.lrh);
    set(frame, kNextHeader, headers.grh ? kNextIsGrh : kNextIsBth);
    set(frame, kPacketWords, size / 4);
    if (headers.grh) emit_grh(headers, payload_size, frame.subspan(kLrhSize));

    const ByteSpan bth = frame.subspan(kLrhSize + (headers.grh ? kGrhSize : 0));
    walk_bth(Writer{bth}, headers.bth);
    set(bth, kPadCount, -payload_size % 4);
    walk_extensions(Writer{bth.subspan(kBthSize)}, headers);
    std::copy(payload.begin(), payload.end(), bth.begin() + kBthSize + headers.info().extension_size());

    const uint32_t icrc_at = size - kVcrcSize - kIcrcSize;
    put_crc(frame.subspan(icrc_at, kIcrcSize), invariant_crc(frame.first(icrc_at), headers.grh.has_value()));
    put_crc(frame.last(kVcrcSize), variant_crc(frame.first(size - kVcrcSize)));
    return frame;
}

std::variant<Frame, ParseError> parse(ByteView bytes) {
    constexpr size_t kTrailer = kIcrcSize + kVcrcSize;
    if (bytes.size() < kLrhSize + kBthSize + kTrailer) return ParseError::truncated;
    if (get(bytes, kPacketWords) * 4 + kVcrcSize != bytes.size()) return ParseError::wrong_length;
    if (get_crc(bytes.last(kVcrcSize)) != variant_crc(bytes.first(bytes.size() - kVcrcSize))) {
        return ParseError::bad_vcrc;
    }
    if (get(bytes, kNextHeader) < kNextIsBth) return ParseError::not_transport;

    const bool global = get(bytes, kNextHeader) == kNextIsGrh;
    const ByteView covered = bytes.first(bytes.size() - kTrailer);
    const size_t bth_at = kLrhSize + (global ? kGrhSize : 0);
    if (covered.size() < bth_at + kBthSize) return ParseError::truncated;
    if (get_crc(bytes.subspan(covered.size(), kIcrcSize)) != invariant_crc(covered, global)) {
        return ParseError::bad_icrc;
    }

    Headers headers;
    const ByteView bth = covered.subspan(bth_at);
    walk_lrh(Reader{covered}, headers.lrh);
    if (global) walk_grh(Reader{covered.subspan(kLrhSize)}, headers.grh.emplace());
    walk_bth(Reader{bth}, headers.bth);
    if (headers.info().operation == Operation::unknown) return ParseError::unknown_opcode;

    const size_t payload_at = kBthSize + headers.info().extension_size();
    const size_t pad = get(bth, kPadCount);
    if (bth.size() < payload_at + pad) return ParseError::truncated;
    walk_extensions(Reader{bth.subspan(kBthSize)}, headers);
    const ByteView payload = bth.subspan(payload_at, bth.size() - payload_at - pad);
    if (payload.size() > (headers.info().has(kPayload) ? kMaxMtu : 0)) return ParseError::wrong_length;
    return Frame{headers, payload};
}

}  // namespace fabemu::wire
