// The event loop.
#include "dataplane/engine/engine.h"

#include "dataplane/engine/node.h"

namespace fabemu {

NodeId Engine::add(Node& node) {
    nodes_.push_back(&node);
    return static_cast<NodeId>(nodes_.size() - 1);
}

size_t Engine::run_until(Time limit, size_t budget) {
    size_t count = 0;
    for (; !events_.empty() && events_.first().time <= limit; ++count) {
        if (count == budget) return count;
        const Event event = events_.pop();
        now_ = event.time;
        nodes_[raw(event.node())]->handle(event);
    }
    now_ = std::max(now_, limit);
    return count;
}

bool Engine::step() {
    return !events_.empty() && run_until(next_event()) > 0;
}

}  // namespace fabemu
