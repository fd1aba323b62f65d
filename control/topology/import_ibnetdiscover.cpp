// What ibnetdiscover prints, by default and with -p, and the shorter form of it that ibsim reads.
#include <algorithm>
#include <utility>

#include "control/topology/importers.h"
#include "control/topology/quantity.h"
#include "control/topology/subnet_dump.h"

namespace fabemu {
namespace {

using End = SubnetDump::End;

constexpr size_t kNowhere = std::string_view::npos;

/// Switch 36 "S-0008f10500200b50"
bool starts_record(std::string_view text) {
    Cursor cursor(text);
    const std::string kind = lower_case(cursor.word());
    return (kind == "switch" || kind == "ca" || kind == "hca" || kind == "rt") && cursor.number() && cursor.take("\"");
}

/// SW 9 1 0x0008f10500200b50 4x QDR
bool is_port_row(std::string_view text) {
    Cursor cursor(text);
    const std::string kind = lower_case(cursor.word());
    return (kind == "sw" || kind == "ca" || kind == "rt") && cursor.number() && cursor.number() && cursor.take("0x");
}

bool recognises(const TextFile& file) {
    return std::any_of(file.lines().begin(), file.lines().end(),
                       [](const TextLine& line) { return starts_record(line.text) || is_port_row(line.text); });
}

/// Progress, headings, and what we have no use for.
bool is_harmless(std::string_view text) {
    constexpr std::array<std::string_view, 8> kStarts{
        "#", "DR path ", "Non-Chassis Nodes", "Chassis ", "Hostname:", "vendid=", "devid=", "sysimgguid="};
    return std::any_of(kStarts.begin(), kStarts.end(),
                       [&](std::string_view start) { return Cursor(text).take(start); });
}

/// A description may hold quotes itself.
std::string_view quoted_in(std::string_view text) {
    const size_t first = text.find('"');
    return first == text.rfind('"') ? "" : text.substr(first + 1, text.rfind('"') - first - 1);
}

std::optional<uint64_t> number_after(std::string_view key, std::string_view text) {
    const auto words = words_of(text);
    const auto found = std::find_if(words.begin(), words.end(), [&](auto word) { return is_same_word(word, key); });
    return found != words.end() && found + 1 != words.end() ? Cursor(found[1]).number() : std::nullopt;
}

PortNumber port_number(std::optional<uint64_t> number) {
    if (number.value_or(0) == 0 || *number > kMaxPorts)
        throw InputError("expected a port's number, from 1 to {}", kMaxPorts);
    return static_cast<PortNumber>(*number);
}

Lid lid_from(std::optional<uint64_t> number) {
    return number.value_or(0) <= raw(Lid::last_unicast) ? static_cast<Lid>(number.value_or(0)) : Lid::none;
}

/// ibsim's: w= for the width, and s= and e= for PortInfo's codes of a speed and an extended one. Empty without any.
std::string speed_in_options(std::string_view options) {
    std::map<char, uint64_t> given;
    for (const std::string_view word : words_of(options.find('"') == kNowhere ? options : "")) {
        if (word.size() > 2 && word[1] == '=') given[lower_case(word)[0]] = Cursor(word.substr(2)).number().value_or(0);
    }
    if (!given.contains('w') && !given.contains('s') && !given.contains('e')) return "";
    const auto* lane = std::find_if(kLaneSpeeds.begin(), kLaneSpeeds.end(), [&](const LaneSpeed& each) {
        return given['e'] != 0 ? each.extended_code == given['e'] : each.base_code == std::max<uint64_t>(given['s'], 1);
    });
    return fmt::format("{}x{}", given['w'] != 0 ? given['w'] : 4, lane != kLaneSpeeds.end() ? lane->name : "?");
}

class Reader {
public:
    explicit Reader(TextFile& file) : file_(file), dump_(file) {}

    Graph read(const LinkSpec& defaults) {
        for (const TextLine& line : file_.lines()) file_.at(line, [&] { read_line(line); });
        return dump_.build(defaults);
    }

private:
    void read_line(const TextLine& line) {
        Cursor cursor(line.text);
        if (starts_record(line.text)) return read_record(line);
        if (is_port_row(line.text)) return read_port_row(line);
        if (cursor.take("[") && cursor.number() && cursor.take("]")) return read_cable(line);
        cursor = Cursor(line.text);
        if (cursor.take("# Initiated from node")) return dump_.set_origin(Guid{cursor.number(16).value_or(0)});
        if (cursor.take("switchguid=") || cursor.take("caguid=") || cursor.take("rtguid=")) {
            next_guid_ = Guid{cursor.number(16).value_or(0)};
        } else if (!is_harmless(line.text)) {
            file_.warn(line, "stray", fmt::format("skipped '{:.60}'", line.text));
        }
    }

    /// An id such as S-0008f10500200b50 says what it is.
    size_t device_named(std::string_view id, const TextLine& line) {
        const size_t index = dump_.find(id, line);
        if (Cursor digits(id.substr(std::min<size_t>(2, id.size())));
            id.size() == 18 && id[1] == '-' && !dump_[index].is_declared) {
            const auto guid = digits.number(16);
            if (digits.rest().empty()) dump_[index].guid = Guid{guid.value_or(0)};
            dump_[index].is_switch = is_same_word(id.substr(0, 1), "S");
        }
        return index;
    }

    void read_record(const TextLine& line) {
        Cursor cursor(line.text);
        const std::string kind = lower_case(cursor.word());
        const PortNumber ports = port_number(cursor.number());
        const auto id = cursor.enclosed('"', '"');
        if (!id) throw InputError("the node's id has no closing quote");
        if (kind == "rt") file_.warn(line, "router", fmt::format("{} is a router, and is taken as an adapter", *id));
        current_ = device_named(*id, line);
        SubnetDump::Device& device = dump_[*current_];
        if (std::exchange(device.is_declared, true)) {
            next_guid_ = {};
            return file_.warn(line, "twice",
                              fmt::format("{} has a second record, of which only the cables count", *id));
        }
        device.line = line;
        device.is_switch = kind == "switch";
        device.ports = std::max(device.ports, ports);
        if (const Guid guid = std::exchange(next_guid_, {}); guid != Guid{}) device.guid = guid;
        const std::string_view comment = cursor.rest();
        device.description = quoted_in(comment);
        if (device.is_switch) device.lid = lid_from(number_after("lid", comment.substr(comment.rfind('"') + 1)));
    }

    /// [1][ext 5](8f10403960985), of which only the first is always there.
    std::pair<PortNumber, Guid> take_port(Cursor& cursor) {
        const PortNumber port = port_number(Cursor(cursor.enclosed('[', ']').value_or("")).number());
        cursor.enclosed('[', ']');
        return {port, Guid{Cursor(cursor.enclosed('(', ')').value_or("")).number(16).value_or(0)}};
    }

    std::optional<LinkSpeed> speed_of(const std::string& name, const TextLine& line) {
        try {
            if (!speeds_.contains(name)) speeds_[name] = parse_link_speed(name);
            return speeds_[name];
        } catch (const InputError&) {
            file_.warn(line, "unknown speed",
                       fmt::format("the speed '{}' is unknown, so this link has the default", name));
            return std::nullopt;
        }
    }

    void read_cable(const TextLine& line) {
        if (!current_) throw InputError("this port comes before any Switch or Ca");
        Cursor cursor(line.text);
        const auto [port, guid] = take_port(cursor);
        const auto peer_id = cursor.enclosed('"', '"');
        if (!peer_id) throw InputError("expected the node at the other end, in quotes; is the file cut off?");
        const size_t peer = device_named(*peer_id, line);
        const auto [peer_port, peer_guid] = take_port(cursor);
        const std::string_view comment = cursor.rest();
        const std::string_view about_peer = comment.substr(comment.rfind('"') + 1);

        std::optional<LinkSpeed> speed;
        for (const std::string_view word : words_of(about_peer)) {
            if (Cursor name(word); name.number() && name.take("x")) speed = speed_of(std::string(word), line);
        }
        if (const std::string name = speed ? "" : speed_in_options(comment); !name.empty())
            speed = speed_of(name, line);
        dump_.add_cable({*current_, port}, {peer, peer_port}, speed, line);
        const std::string_view about_own = dump_[*current_].is_switch ? "" : comment.substr(0, comment.find('"'));
        const uint64_t lmc = number_after("lmc", about_own).value_or(0);
        if (lmc > kMostLmc) throw InputError("an LMC can be at most {}", kMostLmc);
        note_socket({*current_, port}, {guid, lid_from(number_after("lid", about_own)), static_cast<uint8_t>(lmc)});
        if (dump_[peer].is_declared) return;
        dump_[peer].description = quoted_in(comment);
        dump_[peer].lid = lid_from(number_after("lid", about_peer));
        note_socket({peer, peer_port}, {peer_guid, dump_[peer].lid});
    }

    void note_socket(End end, const SubnetDump::Socket& own) {
        const auto socket = dump_[end.device].sockets.find(end.port);
        if (socket != dump_[end.device].sockets.end()) socket->second = own;
    }

    struct RowEnd {
        End end;
        Guid guid;
        Lid lid;
    };

    /// A row knows an adapter only by its port's GUID.
    RowEnd take_row_end(Cursor& cursor, const TextLine& line) {
        const bool is_switch = is_same_word(cursor.word(), "SW");
        const Lid lid = lid_from(cursor.number());
        const PortNumber port = port_number(cursor.number());
        const auto guid = cursor.number(16);
        if (!guid) throw InputError("expected a GUID");
        const size_t index = dump_.find(fmt::format("{}-{:016x}", is_switch ? 'S' : 'H', *guid), line);
        SubnetDump::Device& device = dump_[index];
        device.is_declared = true;
        device.is_switch = is_switch;
        device.ports = std::max(device.ports, port);
        device.guid = is_switch ? Guid{*guid} : Guid{};
        device.lid = lid;
        return {{index, port}, Guid{*guid}, lid};
    }

    // SW 9 1 0x... 4x QDR - CA 72 1 0x... ( 'near' - 'far' ), or without a cable: SW 9 2 0x... 4x SDR 'near'
    void read_port_row(const TextLine& line) {
        Cursor cursor(line.text);
        const RowEnd near = take_row_end(cursor, line);
        std::string speed(cursor.word());
        speed += cursor.word();
        const std::string_view names = line.text.substr(std::min(line.text.find('\''), line.text.size()));
        const size_t between = std::min(names.find("' - '"), names.rfind('\''));
        if (between != kNowhere && between != 0) dump_[near.end.device].description = names.substr(1, between - 1);
        if (!cursor.take("-")) return;
        const RowEnd far = take_row_end(cursor, line);
        if (const size_t start = names.find("' - '"); start != kNowhere && names.rfind('\'') > start + 4)
            dump_[far.end.device].description = names.substr(start + 5, names.rfind('\'') - start - 5);
        dump_.add_cable(near.end, far.end, speed_of(speed, line), line);
        for (const RowEnd& each : {near, far}) note_socket(each.end, {each.guid, each.lid});
    }

    TextFile& file_;
    SubnetDump dump_;
    std::optional<size_t> current_;
    Guid next_guid_{};
    std::map<std::string, LinkSpeed> speeds_;
};

}  // namespace

Importer ibnetdiscover_importer() {
    return {recognises, [](TextFile& file, const LinkSpec& defaults) { return Reader(file).read(defaults); }};
}

}  // namespace fabemu
