// Slurm's topology.conf for its tree plugin: a line for each switch, with the nodes or the switches below it.
#include <algorithm>
#include <map>
#include <set>

#include "control/topology/importers.h"
#include "control/topology/quantity.h"

namespace fabemu {
namespace {

bool names_a_switch(const TextLine& line) {
    Cursor cursor(line.text);
    return cursor.take("SwitchName") && cursor.take("=");
}

/// Each of "a,b[1-3,07]c". Numbers keep the width of the first of their range.
void expand(const std::string& start, std::string_view rest, std::vector<std::string>& names) {
    constexpr size_t kLongest = 255;
    const size_t open = rest.find('[');
    if (names.size() == kMaxPorts) throw InputError("this list has more names than a switch's {} ports", kMaxPorts);
    if (start.size() + std::min(open, rest.size()) > kLongest) throw InputError("a name in this list is too long");
    if (open == std::string_view::npos) return names.push_back(start + std::string(rest));
    const size_t close = rest.find(']', open);
    if (close == std::string_view::npos) throw InputError("'{}' has no closing bracket", rest);
    for (std::string_view ranges = rest.substr(open + 1, close - open - 1);;) {
        const std::string_view range = ranges.substr(0, ranges.find(','));
        const std::string_view low = range.substr(0, range.find('-'));
        const uint64_t first = parse_integer(low, 0, UINT32_MAX);
        const uint64_t last =
            low.size() == range.size() ? first : parse_integer(range.substr(low.size() + 1), first, UINT32_MAX);
        for (uint64_t number = first; number <= last; ++number)
            expand(fmt::format("{}{}{:0{}}", start, rest.substr(0, open), number, low.size()), rest.substr(close + 1),
                   names);
        if (range.size() == ranges.size()) return;
        ranges.remove_prefix(range.size() + 1);
    }
}

std::vector<std::string> names_in(std::string_view list) {
    std::vector<std::string> names;
    bool in_brackets = false;
    for (size_t start = 0, at = 0; at <= list.size(); ++at) {
        if (at < list.size() && (list[at] == '[' || list[at] == ']')) in_brackets = list[at] == '[';
        if (at < list.size() && (list[at] != ',' || in_brackets)) continue;
        if (at > start) expand("", list.substr(start, at - start), names);
        start = at + 1;
    }
    return names;
}

struct SwitchLine {
    TextLine line;
    std::string name;
    std::vector<std::string> nodes;
    std::vector<std::string> switches;
};

/// The words, without any space around their '='.
std::vector<std::string> assignments_in(std::string_view text) {
    std::vector<std::string> joined;
    for (const std::string_view word : words_of(text)) {
        const bool is_value =
            !joined.empty() && joined.back().ends_with('=') && word.find('=') == std::string_view::npos;
        (is_value || (!joined.empty() && word.starts_with('=')) ? joined.back() : joined.emplace_back()) += word;
    }
    return joined;
}

SwitchLine read_switch(TextFile& file, const TextLine& line, std::string_view text) {
    SwitchLine parsed{line};
    std::set<std::string> keys;
    for (const std::string_view word : assignments_in(text)) {
        const size_t equals = word.find('=');
        if (equals == std::string_view::npos) throw InputError("expected KEY=VALUE, but found '{}'", word);
        const std::string key = lower_case(word.substr(0, equals));
        if (!keys.insert(key).second) throw InputError("{} is given twice", word.substr(0, equals));
        const std::string_view given = word.substr(equals + 1);
        const std::string_view value = Cursor(given).enclosed('"', '"').value_or(given);
        if (key == "switchname") {
            parsed.name = value;
        } else if (key == "nodes" || key == "switches") {
            (key == "nodes" ? parsed.nodes : parsed.switches) = names_in(value);
        } else {
            file.warn(line, key == "linkspeed" ? key : "key",
                      fmt::format("{} is not used{}", word.substr(0, equals),
                                  key == "linkspeed" ? ", since it has no unit; set link.rate" : ""));
        }
    }
    return parsed;
}

std::vector<SwitchLine> read_switches(TextFile& file) {
    std::vector<SwitchLine> switches;
    for (auto line = file.lines().begin(); line != file.lines().end(); ++line) {
        const TextLine& first = *line;
        std::string text(line->text.substr(0, line->text.find('#')));
        while (text.ends_with('\\') && line + 1 != file.lines().end()) {
            text.pop_back();
            ++line;
            text += line->text.substr(0, line->text.find('#'));
        }
        if (names_a_switch(first)) {
            if (switches.size() == Graph::kMaxSwitches)
                file.fail(first, fmt::format("a fabric can have at most {} switches", Graph::kMaxSwitches));
            switches.push_back(file.at(first, [&] { return read_switch(file, first, text); }));
        } else if (!text.empty()) {
            file.warn(first, "stray", fmt::format("skipped '{:.60}'", first.text));
        }
    }
    return switches;
}

Graph read(TextFile& file, const LinkSpec& defaults) {
    const std::vector<SwitchLine> switches = read_switches(file);
    Graph graph;
    std::map<std::string, NodeIndex> switch_named;
    std::map<std::string, NodeIndex> host_named;
    for (const SwitchLine& each : switches)
        switch_named[each.name] = file.at(each.line, [&] { return graph.add_switch(each.name); });

    std::set<std::pair<NodeIndex, NodeIndex>> cabled;  // two switches may each list the other
    const auto join = [&](NodeIndex a, NodeIndex b) {
        if (cabled.emplace(std::minmax(a, b)).second) graph.cable(a, b, defaults);
    };
    for (const SwitchLine& each : switches) {
        file.at(each.line, [&] {
            for (const std::string& node : each.nodes) {
                if (!host_named.contains(node)) host_named[node] = graph.add_host(node);
                join(host_named[node], switch_named[each.name]);
            }
        });
    }
    for (const SwitchLine& each : switches) {
        for (const std::string& child : each.switches) {
            if (!switch_named.contains(child)) file.fail(each.line, fmt::format("{} has no SwitchName line", child));
            if (child != each.name) file.at(each.line, [&] { join(switch_named[child], switch_named[each.name]); });
        }
    }
    if (graph.hosts().empty()) file.fail("no switch has Nodes, and a fabric needs at least one host");
    return graph;
}

}  // namespace

Importer slurm_importer() {
    return {[](const TextFile& file) { return std::any_of(file.lines().begin(), file.lines().end(), names_a_switch); },
            read};
}

}  // namespace fabemu
