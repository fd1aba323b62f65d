// Subnet administration MADs: their header, and the path and multicast member records. The codes are rdma-core's.
#pragma once

#include <arpa/inet.h>
#include <infiniband/umad_sa_mcm.h>

#include "dataplane/wire/identifiers.h"
#include "dataplane/wire/smp.h"

namespace fabemu::wire {

namespace sa {
// What comes before the RMPP header is as in an SMP.
constexpr Field kAttributeOffset{352, 16};  // the size of a record, in words of 8 bytes
constexpr Field kComponents{384, 64};       // which of a record's fields a request means
constexpr size_t kRecordAt = 56;

/// The codes of this class lie in the upper byte of a MAD's status.
constexpr uint16_t status(uint8_t code) {
    return static_cast<uint16_t>(code << 8);
}

/// Without its record and its transaction.
Mad request(uint8_t method, uint16_t attribute, uint64_t components);

/// To `request`, whose record it still has.
Mad response(const Mad& request, uint16_t status);
}  // namespace sa

/// What a path and a group both say of the packets that take them.
struct PathProperties {
    uint16_t pkey = kDefaultPkey;
    Sl sl = 0;
    uint8_t mtu = 0;       ///< an ibv_mtu
    uint8_t rate = 0;      ///< an ibv_rate
    uint8_t lifetime = 0;  ///< of a packet, for `timeout_from_code`
    uint32_t flow_label = 0;
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 0;
};

struct PathRecord : PathProperties {
    enum Component : uint64_t {
        kServiceId = 3,
        kDgid = 1 << 2,
        kSgid = 1 << 3,
        kDlid = 1 << 4,
        kSlid = 1 << 5,
        kTrafficClass = 1 << 10,
        kReversible = 1 << 11,
        kPathCount = 1 << 12,
        kPkey = 1 << 13,
    };

    uint64_t service_id = 0;
    Gid dgid{};
    Gid sgid{};
    Lid dlid{};
    Lid slid{};
    bool reversible = false;
    uint8_t path_count = 0;  ///< the most that a request asks for

    static PathRecord parse(const Mad& mad);
    void emit(Mad& mad) const;
};

/// Its components are UMAD_SA_MCM_COMP_MASK_*.
struct MemberRecord : PathProperties {
    Gid mgid{};
    Gid port_gid{};
    uint32_t qkey = 0;
    Lid mlid{};
    uint8_t scope = 0;
    uint8_t join_state = 0;  ///< UMAD_SA_MCM_JOIN_STATE_*

    static MemberRecord parse(const Mad& mad);
    void emit(Mad& mad) const;
};

}  // namespace fabemu::wire
