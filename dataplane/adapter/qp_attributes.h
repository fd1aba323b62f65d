// The rules of ibv_modify_qp: which transitions exist, and which attributes each needs and allows.
#pragma once

#include <infiniband/verbs.h>

#include "dataplane/wire/opcode.h"

namespace fabemu {

/// Whether an adapter with one port and one GID can use this address.
bool is_valid_address(const ibv_ah_attr& address);

/// The least mask for a step towards RTS.
unsigned required_attributes(wire::Service service, ibv_qp_state from, ibv_qp_state to);

/// Applies the attributes in `mask` to `current` and returns 0, or changes nothing and returns the kernel's errno.
int modify_attributes(ibv_qp_attr& current, const ibv_qp_attr& wanted, unsigned mask, wire::Service service,
                      uint32_t port_mtu);

}  // namespace fabemu
