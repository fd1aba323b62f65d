// Rules of the form "NAME=PKEY, FLAGS : MEMBERS ;", which may take many lines. A multicast group takes the rest of its
// own.
#include "control/scenario/partition_file.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <charconv>
#include <set>
#include <utility>

#include "dataplane/wire/addressing.h"

namespace fabemu {
namespace {

using Members = Partition::Members;

std::string_view stripped(std::string_view text) {
    return Cursor(text).rest();
}

/// Takes what comes before the first separator, and the separator.
std::string_view take_until(std::string_view& text, std::string_view separators) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    const std::string_view taken = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    return stripped(taken);
}

struct Assignment {
    std::string_view name;
    std::string_view value;
};

Assignment assignment_in(std::string_view item) {
    const std::string_view name = take_until(item, "=");
    return {name, take_until(item, "")};
}

wire::MemberRecord usual_group() {
    wire::MemberRecord group;
    group.mtu = IBV_MTU_2048;
    group.rate = IBV_RATE_10_GBPS;
    return group;
}

class PartitionReader {
public:
    PartitionReader(TextFile& file, const Graph& graph) : file_(file) {
        for (NodeIndex node = 0; node < graph.size(); ++node) known_ports_.insert(graph[node].guid);
    }

    std::vector<Partition> read() {
        for (const TextLine& line : file_.lines()) {
            line_ = line;
            file_.at(line, [&] { read_line(line.text.substr(0, line.text.find('#'))); });
        }
        if (!definition_.empty()) file_.fail(line_, "the file ends within a rule, before its ':'");
        if (partitions_.empty()) file_.fail("it has no rule, such as 'Default=0x7fff : ALL=full ;'");
        number_partitions(partitions_);
        for (Partition& partition : partitions_) {
            for (wire::MemberRecord& group : partition.groups) complete_group(partition, group);
        }
        return std::move(partitions_);
    }

private:
    void read_line(std::string_view text) {
        while (!stripped(text).empty()) {
            const bool ends_rule = text.find(';') != std::string_view::npos;
            std::string_view part = take_until(text, ";");
            if (!current_) {
                const bool is_whole = part.find(':') != std::string_view::npos;
                definition_.append(take_until(part, ":"));
                if (!is_whole && ends_rule && !definition_.empty())
                    throw InputError("a rule is NAME=PKEY, a ':', its members and a ';'");
                if (is_whole) read_definition(std::exchange(definition_, {}));
            }
            if (current_) read_properties(part);
            if (ends_rule) current_.reset();
        }
    }

    void read_definition(std::string_view text) {
        const auto [name, key] = assignment_in(take_until(text, ","));
        const uint16_t number = !key.empty()                    ? parse_partition_number(key)
                                : is_same_word(name, "Default") ? kDefaultPartition
                                                                : 0;
        size_t index = 0;
        while (index < partitions_.size() &&
               (number != 0 ? partitions_[index].number != number : name.empty() || partitions_[index].name != name))
            ++index;
        if (++rules_ > kMostPartitionRules) throw InputError("there can be at most {} rules", kMostPartitionRules);
        if (index == partitions_.size()) partitions_.push_back({std::string(name), number});
        Partition& partition = partitions_[index];
        current_ = index;
        full_by_default_ = false;

        wire::MemberRecord broadcast = usual_group();
        broadcast.mgid = make_gid(0xFF12'401B'0000'0000, Guid{UINT32_MAX});
        broadcast.sl = partition.sl;
        bool has_ip = false;
        while (!text.empty()) {
            const Assignment flag = assignment_in(take_until(text, ","));
            if (is_same_word(flag.name, "ipoib")) {
                has_ip = true;
            } else if (is_same_word(flag.name, "indx0")) {
                partition.first = true;
            } else if (is_same_word(flag.name, "defmember")) {
                full_by_default_ = is_full(flag.value);
            } else if (!flag.name.empty()) {
                read_group_flag(flag, broadcast);
            }
        }
        partition.sl = broadcast.sl;
        if (has_ip) partition.groups.push_back(broadcast);
    }

    void read_group_flag(const Assignment& flag, wire::MemberRecord& group) {
        const std::string name = lower_case(flag.name);
        if (name == "rate") {
            group.rate = static_cast<uint8_t>(parse_code(flag.value, IBV_RATE_1200_GBPS));
            if (group.rate < IBV_RATE_2_5_GBPS) throw InputError("the codes of rates start at 2");
        } else if (name == "mtu") {
            group.mtu = static_cast<uint8_t>(parse_code(flag.value, IBV_MTU_4096));
            if (group.mtu == 0) throw InputError("the codes of MTUs start at 1");
        } else if (name == "sl") {
            group.sl = static_cast<Sl>(parse_code(flag.value, kServiceLevels - 1));
        } else if (name == "scope") {
            wire::set(group.mgid, {12, 4}, parse_code(flag.value, 0xF));
        } else if (name == "q_key") {
            group.qkey = static_cast<uint32_t>(parse_code(flag.value, UINT32_MAX));
        } else if (name == "tclass") {
            group.traffic_class = static_cast<uint8_t>(parse_code(flag.value, UINT8_MAX));
        } else if (name == "flowlabel") {
            group.flow_label = static_cast<uint32_t>(parse_code(flag.value, 0xF'FFFF));
        } else {
            file_.warn(line_, "flag", fmt::format("'{}' is no flag that OpenSM has, and is skipped", flag.name));
        }
    }

    void read_group(std::string_view text) {
        const std::string address(assignment_in(take_until(text, ",")).value);
        wire::MemberRecord group = usual_group();
        if (inet_pton(AF_INET6, address.c_str(), group.mgid.data()) != 1 || group.mgid[0] != 0xFF)
            throw InputError("'{}' is not a multicast GID", address);
        while (!text.empty()) read_group_flag(assignment_in(take_until(text, ",")), group);
        partitions_[current_.value()].groups.push_back(group);
    }

    void read_properties(std::string_view text) {
        while (!text.empty()) {
            if (Cursor(text).take("mgid")) return read_group(text);
            const auto [who, how] = assignment_in(take_until(text, ",:"));
            if (is_same_word(who, "defmember")) {
                full_by_default_ = is_full(how);
            } else if (!who.empty()) {
                add_members(who, how.empty() ? full_by_default_ : is_full(how));
            }
        }
    }

    void add_members(std::string_view who, bool full) {
        std::vector<Members>& members = partitions_[current_.value()].members;
        const std::string word = lower_case(who);
        if (word == "all" || word == "all_cas") members.push_back({Members::adapters, full});
        if (word == "all" || word == "all_switches") members.push_back({Members::switches, full});
        if (word == "self") members.push_back({Members::manager, full});
        if (std::set<std::string_view>{"all", "all_cas", "all_switches", "all_routers", "self"}.contains(word)) return;
        if (std::isdigit(static_cast<unsigned char>(who.front())) == 0)
            throw InputError("'{}' is not a port's GUID, ALL, ALL_CAS, ALL_SWITCHES or SELF; is a ';' missing?", who);
        const Guid guid{parse_code(who, UINT64_MAX)};
        if (!known_ports_.contains(guid))
            file_.warn(line_, "guid", fmt::format("no port of this fabric has the GUID {:#018x}", raw(guid)));
        members.push_back({Members::port, full, guid});
    }

    /// The word may be cut short. A port that is both is full.
    bool is_full(std::string_view word) {
        const auto is = [&](std::string_view whole) { return !word.empty() && Cursor(whole).take(word); };
        if (!is("full") && !is("both") && !is("limited"))
            file_.warn(line_, "membership",
                       fmt::format("'{}' is not full, limited or both, and counts as limited", word));
        return is("full") || is("both");
    }

    // The groups of IP over InfiniBand have the P_Key in their GIDs, and a Q_Key of their own.
    static void complete_group(const Partition& partition, wire::MemberRecord& group) {
        constexpr wire::Field kKeyInGid{32, 16};
        constexpr uint32_t kIpQkey = 0x0B1B;
        group.pkey = partition.number | kFullMember;
        if ((wire::get(group.mgid, {16, 16}) & 0xDFFF) != 0x401B) return;
        if (wire::get(group.mgid, kKeyInGid) == 0) wire::set(group.mgid, kKeyInGid, group.pkey);
        if (group.qkey == 0) group.qkey = kIpQkey;
    }

    TextFile& file_;
    TextLine line_;
    std::set<Guid> known_ports_;
    std::vector<Partition> partitions_;
    std::string definition_;         // so far
    std::optional<size_t> current_;  // once its definition has been read
    bool full_by_default_ = false;
    size_t rules_ = 0;
};

}  // namespace

uint64_t parse_code(std::string_view text, uint64_t most) {
    const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    const char* const end = text.data() + text.size();
    uint64_t value = 0;
    const auto [stop, error] = std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
    if (error != std::errc() || stop != end || value > most)
        throw InputError("'{}' is not a number from 0 to {:#x}", text, most);
    return value;
}

uint16_t parse_partition_number(std::string_view text) {
    const uint16_t number = partition_of(static_cast<uint16_t>(parse_code(text, UINT16_MAX)));
    if (number == 0) throw InputError("{} is no P_Key: its low 15 bits must not all be 0", text);
    return number;
}

void number_partitions(std::vector<Partition>& partitions) {
    std::set<uint16_t> taken{0, kDefaultPartition};
    for (const Partition& partition : partitions) taken.insert(partition.number);
    uint16_t next = 0;
    for (Partition& partition : partitions) {
        if (partition.number != 0) continue;
        while (taken.contains(next)) ++next;
        if (next > kDefaultPartition) throw InputError("there are more partitions than P_Keys");
        taken.insert(partition.number = next);
    }
}

std::vector<Partition> read_partition_file(TextFile& file, const Graph& graph) {
    return PartitionReader(file, graph).read();
}

}  // namespace fabemu
