// The links inside a host, which take whole messages one after another. They are no part of the fabric.
#pragma once

#include <map>

#include "control/workload/collective_spec.h"

namespace fabemu {

class Nvlink {
public:
    Nvlink(const Graph& graph, const NvlinkSpec& spec)
        : graph_(graph), spec_(spec), sends_until_(graph.size()), receives_until_(graph.size()) {}

    /// When a message between two adapters' GPUs has arrived.
    Time carry(NodeIndex from, NodeIndex to, uint32_t length, Time now) {
        const Time taken = spec_.rate.time_for(kPiece) * (length / kPiece) + spec_.rate.time_for(length % kPiece);
        if (!spec_.has_switch) {
            Time& busy = pair_until_[{from, to}];
            busy = std::max(busy, now) + taken * (std::ssize(graph_.hosts()[graph_[from].host].adapters) - 1);
            return busy + spec_.delay;
        }
        sends_until_[from] = std::max(sends_until_[from], now) + taken;
        return receives_until_[to] = std::max(sends_until_[from] + spec_.delay, receives_until_[to] + taken);
    }

private:
    static constexpr uint32_t kPiece = 1U << 16;

    const Graph& graph_;
    NvlinkSpec spec_;
    std::vector<Time> sends_until_;
    std::vector<Time> receives_until_;
    std::map<std::pair<NodeIndex, NodeIndex>, Time> pair_until_;
};

}  // namespace fabemu
