// Subnet administration MADs: their header, and the path and multicast member records. The codes are rdma-core's.
#pragma once

#include <arpa/inet.h>
#include <infiniband/umad_sa_mcm.h>

#include "dataplane/wire/identifiers.h"
#include "dataplane/wire/smp.h"

namespace fabemu::wire {

namespace sa {
// What comes before the RMPP header is as in an SMP.
constexpr Field kManagerKey{288, 64};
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

/// The components that are the selectors of an MTU, a rate and a lifetime. The next after each is its value.
struct SelectedComponents {
    std::array<uint64_t, 3> selectors;

    [[nodiscard]] constexpr uint64_t all() const { return 3 * (selectors[0] | selectors[1] | selectors[2]); }
};

/// The fastest ibv_rate that is no faster than this, in the signalling rates that the codes are named for.
uint8_t rate_code(double gbps);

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
    std::array<uint8_t, 3> selectors{};  ///< of a request: how its MTU, rate and lifetime are meant

    /// Takes a smaller MTU or rate, or a longer lifetime, if a request wants that. False if it wants the opposite.
    bool narrow_to(const PathProperties& wanted, uint64_t components, const SelectedComponents& selected);
};

struct PathRecord : PathProperties {
    enum Component : uint64_t {
        kDgid = 1 << 2,
        kSgid = 1 << 3,
        kDlid = 1 << 4,
        kSlid = 1 << 5,
        kRawTraffic = 1 << 6,
        kFlowLabel = 1 << 8,
        kHopLimit = 1 << 9,
        kTrafficClass = 1 << 10,
        kReversible = 1 << 11,
        kPathCount = 1 << 12,
        kPkey = 1 << 13,
        kQosClass = 1 << 14,
        kSl = 1 << 15,
        kAllComponents = (1 << 22) - 1,
    };
    static constexpr SelectedComponents kSelected{{1 << 16, 1 << 18, 1 << 20}};
    static constexpr size_t kSize = 64;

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
    static constexpr SelectedComponents kSelected{
        {UMAD_SA_MCM_COMP_MASK_MTU_SEL, UMAD_SA_MCM_COMP_MASK_RATE_SEL, UMAD_SA_MCM_COMP_MASK_LIFE_TIME_SEL}};
    static constexpr size_t kSize = 56;

    /// What every join and leave must give, and what a join that makes its group must give too.
    static constexpr uint64_t kKey =
        UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
    static constexpr uint64_t kNeededToCreate = UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_PKEY |
                                                UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL |
                                                UMAD_SA_MCM_COMP_MASK_TCLASS;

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
