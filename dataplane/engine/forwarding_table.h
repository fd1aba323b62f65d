// A switch's linear forwarding table: an output port for each LID.
#pragma once

#include <vector>

#include "dataplane/wire/identifiers.h"

namespace fabemu {

struct ForwardingTable {
    static constexpr size_t kCapacity = size_t{raw(Lid::last_unicast)} + 1;

    std::vector<PortNumber> ports;  ///< as far as it has been written
    Lid top = Lid::none;

    [[nodiscard]] PortNumber lookup(Lid lid) const {
        return lid <= top && raw(lid) < ports.size() ? ports[raw(lid)] : kNoPort;
    }
};

}  // namespace fabemu
