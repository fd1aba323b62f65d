// A built-in flow, as a scenario describes it, and the patterns that stand for many.
#pragma once

#include "control/topology/graph.h"

namespace fabemu {

struct FlowSpec {
    std::string name;
    NodeIndex from = 0;
    NodeIndex to = 0;
    wire::Service transport = wire::Service::rc;
    std::optional<Bytes> size;     ///< never ends without one
    std::optional<Bytes> message;  ///< by default as large as the transport allows
    std::optional<Rate> rate;
    Time start{};
    Sl sl = 0;
    uint8_t timeout = 14;
    uint8_t retries = 7;

    // On InfiniBand.
    uint16_t partition = 0;  ///< with 0, each end uses the first P_Key in its table
    uint8_t path = 0;        ///< which of the destination's LIDs

    // On Ethernet.
    uint8_t dscp = 0;
    uint8_t gid = 0;
    uint8_t ttl = 0;
};

struct Pair {
    NodeIndex from;
    NodeIndex to;
};

/// Each of at least two members sends to one other and receives from one other, at random.
std::vector<Pair> permutation(const std::vector<NodeIndex>& members, uint64_t seed, uint32_t stream);

/// Every member but the target sends to the target.
std::vector<Pair> incast(const std::vector<NodeIndex>& members, NodeIndex target);

}  // namespace fabemu
