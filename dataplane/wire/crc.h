// InfiniBand's two CRCs.
#pragma once

#include "dataplane/wire/bytes.h"

namespace fabemu::wire {

/// The end-to-end ICRC of a packet from its LRH up to the ICRC, which must hold whole headers up to the BTH.
uint32_t invariant_crc(ByteView packet, bool has_grh);

/// The hop-by-hop VCRC. Flow-control packets end in the same CRC.
uint16_t variant_crc(ByteView bytes);

}  // namespace fabemu::wire
