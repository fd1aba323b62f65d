// Both formats are lines of numbers.
#include "control/workload/flow_files.h"

#include <algorithm>
#include <map>

#include "control/topology/quantity.h"

namespace fabemu {
namespace {

constexpr double kLatestStart = 86'400;
constexpr double kLargestFlow = 1e15;

std::map<uint64_t, NodeIndex> adapters_by_number(const Graph& graph) {
    std::map<uint64_t, NodeIndex> numbered;
    for (const NodeIndex node : graph.adapters())
        numbered.emplace(graph[node].number.value_or(graph[node].ordinal), node);
    return numbered;
}

FlowSpec read_flow(std::string_view line, const std::map<uint64_t, NodeIndex>& adapters, FlowSpec flow) {
    const auto words = words_of(line);
    if (words.size() != 6)
        throw InputError(
            "expected a source, a destination, a priority, a port, a size in bytes and a start in seconds");
    const auto adapter = [&](std::string_view word) {
        const auto found = adapters.find(parse_integer(word, 0, UINT32_MAX));
        if (found == adapters.end()) throw InputError("the topology has no host with the number {}", word);
        return found->second;
    };
    flow.from = adapter(words[0]);
    flow.to = adapter(words[1]);
    if (flow.from == flow.to) throw InputError("both ends of the flow are node {}", words[0]);
    flow.sl = static_cast<Sl>(parse_integer(words[2], 0, kPriorities - 1));
    flow.dscp = static_cast<uint8_t>(flow.sl * 8);
    parse_integer(words[3], 0, UINT16_MAX);  // a queue pair's number tells flows apart here
    flow.size = Bytes{parse_integer(words[4], 0, static_cast<uint64_t>(kLargestFlow))};
    const double seconds = parse_number(words[5]);
    if (seconds > kLatestStart) throw InputError("a flow must start within a day");
    flow.start += Time(std::llround(seconds * 1e12));
    return flow;
}

}  // namespace

std::vector<FlowSpec> read_flow_file(TextFile& file, const Graph& graph, const FlowSpec& common) {
    const std::vector<TextLine> lines = file.uncommented();
    if (lines.empty()) file.fail("it is empty, and should start with the number of flows");
    const uint64_t count = file.at(lines[0], [&] { return parse_integer(lines[0].text, 0, FlowSpec::kMost); });
    if (lines.size() - 1 < count)
        file.fail(lines[0], fmt::format("it counts {} flows, and the file ends before them", count));
    if (lines.size() - 1 > count) {
        file.warn(lines[count + 1], "rest",
                  fmt::format("the first line counts {} flows, so from here on the file is skipped, as ns-3 skips it",
                              count));
    }
    const auto adapters = adapters_by_number(graph);
    std::vector<FlowSpec> flows;
    for (size_t index = 1; index <= count; ++index)
        flows.push_back(file.at(lines[index], [&] { return read_flow(lines[index].text, adapters, common); }));
    return flows;
}

SizeDistribution::SizeDistribution(TextFile& file) {
    for (const TextLine& line : file.uncommented()) {
        file.at(line, [&] {
            const auto words = words_of(line.text);
            if (words.size() != 2) throw InputError("expected a size in bytes, and the percentage of flows up to it");
            const Point point{parse_number(words[0]), parse_number(words[1])};
            if (point.bytes > kLargestFlow) throw InputError("a flow can have at most {:g} bytes", kLargestFlow);
            if (!points_.empty() && (point.bytes < points_.back().bytes || point.share < points_.back().share))
                throw InputError("sizes and percentages must not fall from one line to the next");
            points_.push_back(point);
        });
    }
    const double whole = points_.empty() ? 0 : points_.back().share;
    if (whole != 100 && whole != 1) file.fail("its last line must have 100 percent, or a share of 1");
    for (Point& point : points_) point.share /= whole;
    points_.insert(points_.begin(), {points_.front().bytes, 0});
}

Bytes SizeDistribution::draw(Random& random) const {
    const double share = random.fraction();
    const auto above = std::upper_bound(points_.begin(), points_.end(), share,
                                        [](double value, const Point& point) { return value < point.share; });
    const Point& below = above[-1];
    const double bytes =
        below.bytes + (above->bytes - below.bytes) * (share - below.share) / (above->share - below.share);
    return {std::max<uint64_t>(std::llround(bytes), 1)};
}

double SizeDistribution::mean() const {
    double sum = 0;
    for (size_t i = 1; i < points_.size(); ++i)
        sum += (points_[i].bytes + points_[i - 1].bytes) / 2 * (points_[i].share - points_[i - 1].share);
    return sum;
}

}  // namespace fabemu
