// Why traffic has failed or is slow: the place, the cause and the remedy, from what the fabric observed.
#pragma once

#include "control/insight/directory.h"

namespace fabemu {

/// What a question is about. An empty one is about everything.
struct Subject {
    std::vector<std::string> nodes;  ///< any of these
    std::vector<std::string> peers;  ///< with any of these at the other end
    std::string flow;
    std::optional<uint32_t> qp;  ///< at one of `nodes`, if there are any

    [[nodiscard]] bool is_everything() const { return nodes.empty() && flow.empty() && !qp; }

    /// In either direction.
    [[nodiscard]] bool covers(const FlowId& id) const;
};

/// `seen` is what the lookout has found. Plain congestion is no fault, so only a subject that it slows is told of it.
std::vector<Finding> diagnose(const Directory& directory, std::vector<Finding> seen, Time zero, const Subject& subject);

}  // namespace fabemu
