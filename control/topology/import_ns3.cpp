// The topology files of the ns-3 models HPCC and SimAI: counts, the numbers of the switches, and a line for each link.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "control/topology/importers.h"
#include "control/topology/quantity.h"

namespace fabemu {
namespace {

struct Counts {
    uint64_t nodes = 0;
    uint64_t gpus_of_server = 0;  ///< 0 unless it is SimAI's
    uint64_t nvswitches = 0;
    uint64_t switches = 0;
    uint64_t links = 0;
};

/// NODES SWITCHES LINKS, or NODES GPUS_OF_A_SERVER NVSWITCHES SWITCHES LINKS GPU_TYPE.
std::optional<Counts> counts_in(const TextFile& file) {
    const std::vector<TextLine> lines = file.uncommented();
    if (lines.empty()) return std::nullopt;
    Cursor cursor(lines.front().text);
    std::vector<uint64_t> numbers;
    for (auto number = cursor.number(); number; number = numbers.size() < 5 ? cursor.number() : std::nullopt)
        numbers.push_back(*number);
    if (numbers.size() == 3 && cursor.rest().empty()) return Counts{numbers[0], 0, 0, numbers[1], numbers[2]};
    if (numbers.size() == 5 && numbers[1] != 0)
        return Counts{numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]};
    return std::nullopt;
}

class Ns3Reader {
public:
    Ns3Reader(TextFile& file, const LinkSpec& defaults)
        : file_(file), defaults_(defaults), counts_(counts_in(file).value_or(Counts{})) {}

    Graph read() {
        const std::vector<TextLine> lines = file_.uncommented();
        if (counts_.nodes == 0 || counts_.nodes > Graph::kMaxNodes)
            file_.fail(lines[0], fmt::format("there can be from 1 to {} nodes", Graph::kMaxNodes));
        if (counts_.links > Graph::kMaxLinks)
            file_.fail(lines[0], fmt::format("there can be at most {} links", Graph::kMaxLinks));
        const size_t first = counts_.switches + counts_.nvswitches != 0 ? 2 : 1;
        if (lines.size() < first || lines.size() - first < counts_.links)
            file_.fail(lines[0], fmt::format("it counts {} links, and the file ends before them", counts_.links));
        if (first == 2) file_.at(lines[1], [&] { read_switches(lines[1]); });
        for (size_t index = first; index < first + counts_.links; ++index)
            file_.at(lines[index], [&] { read_link(lines[index]); });
        if (const size_t used = first + counts_.links; used < lines.size())
            file_.warn(
                lines[used], "rest",
                fmt::format("the first line counts {} links, so from here on the file is skipped, as ns-3 skips it",
                            counts_.links));

        for (const auto& entry : hosts_)
            nodes_[entry.first] = file_.at(lines[0], [&] { return graph_.add_host(fmt::format("h{}", entry.second)); });
        if (hosts_.empty()) file_.fail("no link has a host, and a fabric needs at least one");
        for (const Cable& cable : cables_) file_.at(cable.line, [&] { connect(cable); });
        return std::move(graph_);
    }

private:
    struct Cable {
        TextLine line;
        uint64_t a;
        uint64_t b;
        uint64_t owner_of_a;
        uint64_t owner_of_b;
        LinkSpec spec;
    };

    [[nodiscard]] uint64_t node_number(std::string_view word) const {
        return parse_integer(word, 0, counts_.nodes - 1);
    }

    void read_switches(const TextLine& line) {
        const auto words = words_of(line.text);
        if (words.size() != counts_.nvswitches + counts_.switches)
            throw InputError("the first line counts {} switches, and this one lists {}",
                             counts_.nvswitches + counts_.switches, words.size());
        for (size_t index = 0; index < words.size(); ++index) {
            const uint64_t number = node_number(words[index]);
            if (index < counts_.nvswitches) {
                nvswitches_.insert(number);
            } else {
                switches_.insert(number);
                nodes_[number] = graph_.add_switch(fmt::format("s{}", number));
            }
        }
    }

    /// The GPUs of one server are one host, which goes by the number of the first.
    uint64_t owner_of(uint64_t number) {
        if (switches_.contains(number)) return number;
        const uint64_t size = std::max<uint64_t>(counts_.gpus_of_server, 1);
        const uint64_t first = number / size * size;
        if (switches_.contains(first)) throw InputError("GPU {} belongs to a server that starts with a switch", number);
        hosts_[first] = number / size;
        return first;
    }

    void read_link(const TextLine& line) {
        std::vector<std::string> words;
        for (const std::string_view word : words_of(line.text)) {
            const bool is_unit = words.size() > 2 && word.find_first_of("0123456789") == std::string_view::npos;
            (is_unit ? words.back() : words.emplace_back()) += word;
        }
        if (words.size() != 5) throw InputError("expected two nodes, a rate, a delay and an error rate");
        const uint64_t a = node_number(words[0]);
        const uint64_t b = node_number(words[1]);
        if (nvswitches_.contains(a) || nvswitches_.contains(b))
            return file_.warn(line, "nvlink", "this NVLink is inside a host, and is skipped");
        LinkSpec spec = defaults_;
        if (!std::exchange(spec.rate_is_given, true)) spec.speed = parse_link_speed(words[2]);
        if (!spec.delay_is_given) spec.delay = parse_time(words[3]);
        if (spec.delay <= Time::zero() || spec.delay > kLongestDelay)
            throw InputError("a delay must be above zero, and at most 10ms");
        if (parse_number(words[4]) != 0)
            file_.warn(line, "errors", "an error rate is not kept; a 'drop' fault does the same");
        cables_.push_back({line, a, b, owner_of(a), owner_of(b), spec});
    }

    void connect(const Cable& cable) {
        graph_.cable(nodes_.at(cable.owner_of_a), nodes_.at(cable.owner_of_b), cable.spec);
        graph_.set_number(graph_.links().back().a.node, static_cast<uint32_t>(cable.a));
        graph_.set_number(graph_.links().back().b.node, static_cast<uint32_t>(cable.b));
    }

    TextFile& file_;
    LinkSpec defaults_;
    Counts counts_;
    Graph graph_;
    std::set<uint64_t> nvswitches_;
    std::set<uint64_t> switches_;
    std::map<uint64_t, uint64_t> hosts_;  // the number in its name, by that of its first node
    std::map<uint64_t, NodeIndex> nodes_;
    std::vector<Cable> cables_;
};

}  // namespace

Importer ns3_importer() {
    return {[](const TextFile& file) { return counts_in(file).has_value(); },
            [](TextFile& file, const LinkSpec& defaults) { return Ns3Reader(file, defaults).read(); }};
}

}  // namespace fabemu
