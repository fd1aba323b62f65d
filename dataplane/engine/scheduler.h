// The queue of future events. Anything with these four members that keeps Event::before's order can take its place.
#pragma once

#include <algorithm>
#include <vector>

#include "dataplane/engine/event.h"

namespace fabemu {

class HeapScheduler {
public:
    [[nodiscard]] bool empty() const { return heap_.empty(); }
    [[nodiscard]] const Event& first() const { return heap_.front(); }

    void push(const Event& event) {
        heap_.push_back(event);
        std::push_heap(heap_.begin(), heap_.end(), Later{});
    }

    Event pop() {
        std::pop_heap(heap_.begin(), heap_.end(), Later{});
        const Event event = heap_.back();
        heap_.pop_back();
        return event;
    }

private:
    struct Later {
        bool operator()(const Event& a, const Event& b) const { return b.before(a); }
    };

    std::vector<Event> heap_;
};

using Scheduler = HeapScheduler;

}  // namespace fabemu
