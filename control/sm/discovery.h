// Finds out what the subnet looks like, from nothing but the answers to directed-route SMPs.
#pragma once

#include "control/sm/smp_window.h"
#include "control/topology/graph.h"

namespace fabemu {

/// Its nodes are in the order of their GUIDs, so that the order of discovery leaves no trace.
struct Subnet {
    struct Contact {
        DirectedPath path;
        std::vector<wire::smp::Data> port_info;  ///< by port number, as last read
    };

    Graph graph;
    std::vector<Contact> contacts;  ///< by node index
    NodeIndex manager = 0;
};

class Discovery {
public:
    /// Submits the first request. The answers submit the others.
    explicit Discovery(SmpWindow& window);

    /// Once the window has drained.
    Subnet finish();

private:
    struct End {
        Guid node;
        PortNumber port;
    };

    struct Found {
        bool is_switch = false;
        std::string name;
        Subnet::Contact contact;
        std::vector<std::optional<End>> peers;
    };

    void probe(const DirectedPath& path, std::optional<End> from);
    void on_node_info(const DirectedPath& path, std::optional<End> from, ByteView info);
    void on_port_info(End end, ByteView info);

    SmpWindow& window_;
    std::map<Guid, Found> found_;
    Guid manager_{};
};

}  // namespace fabemu
