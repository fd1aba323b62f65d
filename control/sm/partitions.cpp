// The rules are OpenSM's.
#include "control/sm/partitions.h"

#include <algorithm>

#include "control/topology/input_error.h"

namespace fabemu {
namespace {

using Members = Partition::Members;

Partition default_partition(bool full) {
    return {"Default", kDefaultPartition, 0, false, {{Members::adapters, full}, {Members::switches, full}}};
}

/// By node index; 0 for one that is no member.
std::vector<uint16_t> keys_of(const Partition& partition, const Graph& graph, NodeIndex manager,
                              const std::unordered_map<Guid, NodeIndex>& by_guid) {
    std::vector<uint16_t> keys(graph.size());
    for (const Members& members : partition.members) {
        const auto key = static_cast<uint16_t>(partition.number | (members.full ? kFullMember : 0));
        if (members.kind == Members::manager) {
            keys[manager] = key;
        } else if (members.kind != Members::port) {
            for (const NodeIndex node : members.kind == Members::adapters ? graph.adapters() : graph.switches())
                keys[node] = key;
        } else if (const auto found = by_guid.find(members.guid); found != by_guid.end()) {
            keys[found->second] = key;
        }
    }
    if (partition.number == kDefaultPartition) keys[manager] = kDefaultPkey;
    return keys;
}

}  // namespace

std::vector<Partition> one_partition() {
    return {default_partition(true)};
}

void complete(std::vector<Partition>& partitions) {
    const auto is_default = [](const Partition& each) { return each.number == kDefaultPartition; };
    if (std::none_of(partitions.begin(), partitions.end(), is_default)) partitions.push_back(default_partition(false));
    std::stable_partition(partitions.begin(), partitions.end(), is_default);
    // Without a key to it a port could not ask the administrator anything.
    std::vector<Members>& members = partitions.front().members;
    members.insert(members.begin(), {{Members::adapters}, {Members::switches}});
}

std::vector<PkeyTable> pkey_tables(const Graph& graph, NodeIndex manager, const std::vector<Partition>& partitions) {
    std::unordered_map<Guid, NodeIndex> by_guid;
    for (NodeIndex node = 0; node < graph.size(); ++node) by_guid[graph[node].guid] = node;
    std::vector<PkeyTable> tables(graph.size());
    std::vector<uint16_t> used(graph.size());
    for (const bool first : {true, false}) {
        for (const Partition& partition : partitions) {
            if (partition.first != first) continue;
            const std::vector<uint16_t> keys = keys_of(partition, graph, manager, by_guid);
            for (NodeIndex node = 0; node < graph.size(); ++node) {
                if (keys[node] == 0) continue;
                if (used[node] == PkeyTable::kEntries)
                    throw InputError("{} is in more partitions than the {} that a port's table holds", graph[node].name,
                                     PkeyTable::kEntries);
                tables[node].set(used[node]++, keys[node]);
            }
        }
    }
    return tables;
}

const Partition* find_partition(const std::vector<Partition>& partitions, uint16_t pkey) {
    const auto found = std::find_if(partitions.begin(), partitions.end(),
                                    [&](const Partition& each) { return each.number == partition_of(pkey); });
    return found != partitions.end() ? &*found : nullptr;
}

}  // namespace fabemu
