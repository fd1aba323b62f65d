// Joining frames, and their shares and rates.
#include "control/insight/frame.h"

#include <algorithm>

namespace fabemu {
namespace {

/// Both lists are in the order of `key`.
template <class Row>
void merge(std::vector<Row>& rows, const std::vector<Row>& later, auto key, auto add) {
    std::vector<Row> merged;
    auto earlier = rows.begin();
    for (const Row& row : later) {
        for (; earlier != rows.end() && key(*earlier) < key(row); ++earlier) merged.push_back(*earlier);
        merged.push_back(row);
        if (earlier != rows.end() && key(*earlier) == key(row)) add(merged.back(), *earlier++);
    }
    merged.insert(merged.end(), earlier, rows.end());
    rows = std::move(merged);
}

}  // namespace

void Frame::absorb(const Frame& next) {
    to = next.to;
    down = next.down;
    flow_count = std::max(flow_count, next.flow_count);
    for (Queue& queue : queues) queue.queued = 0;
    merge(
        queues, next.queues, [](const Queue& queue) { return std::pair(queue.end, queue.lane); },
        [](Queue& sum, const Queue& more) {
            sum.bytes += more.bytes;
            sum.busy += more.busy;
            sum.held += more.held;
            sum.peak = std::max(sum.peak, more.peak);
        });
    merge(
        events, next.events, [](const Events& each) { return each.end; },
        [](Events& sum, const Events& more) {
            sum.drops += more.drops;
            sum.marks += more.marks;
            sum.pauses += more.pauses;
        });
    for (const Flow& flow : next.flows) {
        const auto known = std::find_if(flows.begin(), flows.end(), [&](const Flow& each) {
            return each.id.from_qp == flow.id.from_qp && each.id.from == flow.id.from;
        });
        if (known != flows.end()) {
            *known = {flow.id, known->bytes + flow.bytes, flow.path};
        } else if (flows.size() < kMostFlows) {
            flows.push_back(flow);
        }
    }
}

double Frame::share(Time part) const {
    return to > from ? std::min(1.0, in_microseconds(part) / in_microseconds(to - from)) : 0;
}

double Frame::gbps(uint64_t bytes) const {
    return to > from ? static_cast<double>(bytes) * 8 / in_microseconds(to - from) / 1e3 : 0;
}

}  // namespace fabemu
