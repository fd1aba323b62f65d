// The subnet management agent of a switch or an adapter: the only way in which a node is ever configured.
#pragma once

#include "dataplane/engine/forwarding_table.h"
#include "dataplane/engine/port.h"

namespace fabemu {

/// The vendor of every node. It is a locally administered OUI, and the top of each GUID.
constexpr uint32_t kVendorId = 0x02FAB0;

class ManagementAgent {
public:
    /// A node with a forwarding table is a switch.
    ManagementAgent(Node& node, ForwardingTable* table) : node_(node), table_(table) {}

    /// Carries out a Get or Set that came in by `arrival`, and turns the packet into its response.
    void answer(Packet& smp, PortNumber arrival);

    void set_hosts_manager(bool hosts) { hosts_manager_ = hosts; }

    /// PortInfo:CapabilityMask.
    [[nodiscard]] uint32_t capabilities() const;

private:
    using Status = uint16_t;

    struct Request {
        bool is_set;
        uint32_t modifier;
        PortNumber arrival;
        ByteSpan data;
    };

    Status dispatch(uint16_t attribute, const Request& request);
    Status node_description(const Request& request);
    Status node_info(const Request& request);
    Status switch_info(const Request& request);
    Status port_info(const Request& request);
    Status forwarding_block(const Request& request);
    Status multicast_block(const Request& request);
    Status sl_to_vl(const Request& request);
    Status vl_arbitration(const Request& request);

    Status set_port_info(Port& port, ByteView data);
    void get_port_info(const Port& port, const Request& request);

    /// Null if there is no such port. On an adapter, 0 is the port that the request came in by.
    Port* addressed_port(uint32_t number);

    /// Whether the port has a LID: an adapter's port, or port 0 of a switch.
    [[nodiscard]] bool is_end_port(const Port& port) const { return table_ == nullptr || port.number() == 0; }

    Node& node_;
    ForwardingTable* table_;
    bool hosts_manager_ = false;
};

}  // namespace fabemu
