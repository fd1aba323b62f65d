// Each record's layout is written once, and walked in both directions.
#include "dataplane/wire/sa.h"

#include <algorithm>

namespace fabemu::wire {
namespace {

constexpr size_t kPathRecordSize = 64;
constexpr size_t kMemberRecordSize = 56;

// An MTU, a rate or a lifetime, behind the two bits that say how it is meant.
void selected(Reader io, unsigned offset, uint8_t& value) {
    io.field({offset + 2, 6}, value);
}

void selected(Writer io, unsigned offset, uint8_t value) {
    if (value != 0) io.field({offset, 2}, UMAD_SA_SELECTOR_EXACTLY);
    io.field({offset + 2, 6}, value);
}

Writer start_record(Mad& mad, size_t size) {
    set(mad, sa::kAttributeOffset, size / 8);
    std::fill(mad.begin() + sa::kRecordAt, mad.end(), 0);
    return {ByteSpan(mad).subspan(sa::kRecordAt)};
}

void lay_out_path(const auto& walk, auto& record) {
    walk.field({0, 64}, record.service_id);
    walk.array(8, record.dgid);
    walk.array(24, record.sgid);
    walk.field({320, 16}, record.dlid);
    walk.field({336, 16}, record.slid);
    walk.field({356, 20}, record.flow_label);
    walk.field({376, 8}, record.hop_limit);
    walk.field({384, 8}, record.traffic_class);
    walk.field({392, 1}, record.reversible);
    walk.field({393, 7}, record.path_count);
    walk.field({400, 16}, record.pkey);
    walk.field({428, 4}, record.sl);
    selected(walk, 432, record.mtu);
    selected(walk, 440, record.rate);
    selected(walk, 448, record.lifetime);
}

void lay_out_member(const auto& walk, auto& record) {
    walk.array(0, record.mgid);
    walk.array(16, record.port_gid);
    walk.field({256, 32}, record.qkey);
    walk.field({288, 16}, record.mlid);
    selected(walk, 304, record.mtu);
    walk.field({312, 8}, record.traffic_class);
    walk.field({320, 16}, record.pkey);
    selected(walk, 336, record.rate);
    selected(walk, 344, record.lifetime);
    walk.field({352, 4}, record.sl);
    walk.field({356, 20}, record.flow_label);
    walk.field({376, 8}, record.hop_limit);
    walk.field({384, 4}, record.scope);
    walk.field({388, 4}, record.join_state);
}

}  // namespace

Mad sa::request(uint8_t method, uint16_t attribute, uint64_t components) {
    Mad mad{};
    set(mad, smp::kBaseVersion, 1);
    set(mad, smp::kClass, UMAD_CLASS_SUBN_ADM);
    set(mad, smp::kClassVersion, UMAD_SA_CLASS_VERSION);
    set(mad, smp::kMethod, method);
    set(mad, smp::kAttribute, attribute);
    set(mad, kComponents, components);
    return mad;
}

Mad sa::response(const Mad& request, uint16_t status) {
    Mad mad = request;
    const auto method = get<unsigned>(mad, smp::kMethod);
    set(mad, smp::kMethod, method == UMAD_METHOD_SET ? unsigned{UMAD_METHOD_GET_RESP} : method | UMAD_METHOD_RESP_MASK);
    set(mad, smp::kStatus, status);
    return mad;
}

PathRecord PathRecord::parse(const Mad& mad) {
    PathRecord record;
    lay_out_path(Reader{ByteView(mad).subspan(sa::kRecordAt)}, record);
    return record;
}

void PathRecord::emit(Mad& mad) const {
    lay_out_path(start_record(mad, kPathRecordSize), *this);
}

MemberRecord MemberRecord::parse(const Mad& mad) {
    MemberRecord record;
    lay_out_member(Reader{ByteView(mad).subspan(sa::kRecordAt)}, record);
    return record;
}

void MemberRecord::emit(Mad& mad) const {
    lay_out_member(start_record(mad, kMemberRecordSize), *this);
}

}  // namespace fabemu::wire
