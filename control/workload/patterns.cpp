// Who sends to whom in each pattern.
#include "control/workload/flow_spec.h"
#include "dataplane/engine/random.h"

namespace fabemu {

// Shuffles until nobody is left with itself, which takes e tries on average and favours no outcome.
std::vector<Pair> permutation(const std::vector<NodeIndex>& members, uint64_t seed, uint32_t stream) {
    Random random(seed, stream);
    std::vector<NodeIndex> targets = members;
    std::vector<Pair> pairs;
    while (pairs.size() < members.size()) {
        for (size_t i = targets.size(); i > 1; --i) std::swap(targets[i - 1], targets[random.below(i)]);
        pairs.clear();
        for (size_t i = 0; i < members.size() && members[i] != targets[i]; ++i)
            pairs.push_back({members[i], targets[i]});
    }
    return pairs;
}

std::vector<Pair> incast(const std::vector<NodeIndex>& members, NodeIndex target) {
    std::vector<Pair> pairs;
    for (const NodeIndex member : members) {
        if (member != target) pairs.push_back({member, target});
    }
    return pairs;
}

}  // namespace fabemu
