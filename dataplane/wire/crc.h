// InfiniBand's two CRCs, and RoCE's form of the first.
#pragma once

#include "dataplane/wire/headers.h"

namespace fabemu::wire {

/// The end-to-end ICRC of a packet from its LRH up to the ICRC, which must hold whole headers up to the BTH.
uint32_t invariant_crc(ByteView packet, bool has_grh);

/// The same, from the IP header or the GRH on.
uint32_t roce_invariant_crc(ByteView packet, Network network);

/// The hop-by-hop VCRC. Flow-control packets end in the same CRC.
uint16_t variant_crc(ByteView bytes);

}  // namespace fabemu::wire
