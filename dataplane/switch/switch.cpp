// What a stand-in knows of a switch.
#include "dataplane/switch/switch.h"

namespace fabemu {

void Switch::mirror(Mirror& mirror) {
    told_lengths_.clear();
    for (unsigned number = 0; number <= port_count(); ++number) {
        const auto output = static_cast<PortNumber>(number);
        port(output).mirror(mirror);
        for_each_lane(waiting(output), [&](Vl lane) { told_lengths_[{output, lane}] = queued(output, lane); });
    }
    mirror(told_lengths_);
}

uint64_t Switch::queue_length(PortNumber output, Vl lane) const {
    if (!stands_in()) return queued(output, lane);
    const auto told = told_lengths_.find({output, lane});
    return told != told_lengths_.end() ? told->second : 0;
}

}  // namespace fabemu
