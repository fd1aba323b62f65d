// partitions.conf, and the traffic files of ns-3.
#include <gmock/gmock.h>

#include "control/scenario/partition_file.h"
#include "control/workload/flow_files.h"
#include "tests/support/scenarios.h"

namespace fabemu::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct ForeignFile {
    explicit ForeignFile(std::string_view text) : file("f", text, warnings) {}

    std::vector<std::string> warnings;
    TextFile file;
    Graph graph = scenario_of("star:hosts=3").graph;
};

/// Of h0, which is the manager, h1 and h2.
std::vector<std::vector<uint16_t>> keys_from(std::string_view text) {
    ForeignFile conf(text);
    std::vector<Partition> partitions = read_partition_file(conf.file, conf.graph);
    complete(partitions);
    const auto tables = pkey_tables(conf.graph, conf.graph.adapters()[0], partitions);
    std::vector<std::vector<uint16_t>> keys;
    for (const NodeIndex node : conf.graph.adapters()) {
        keys.emplace_back();
        for (uint16_t index = 0; index < tables[node].size(); ++index) keys.back().push_back(tables[node][index]);
    }
    return keys;
}

TEST(PartitionFile, MembersAreLimitedUnlessSaidAndTheLastWordCounts) {
    EXPECT_THAT(
        keys_from("a=1 : ALL, 0x02fab00100000002=full ;\r\n# no default\nb = 0x8002 , defmember=full :\n"
                  "  ALL_CAS,\n  0x02fab00100000003=limi\n;"),
        ElementsAre(ElementsAre(0xFFFF, 1, 0x8002), ElementsAre(0x7FFF, 0x8001, 0x8002), ElementsAre(0x7FFF, 1, 2)));
}

TEST(PartitionFile, Indx0ComesFirstAndAKeyMayBeLeftOut) {
    EXPECT_THAT(keys_from("Default : ALL=full; taken=1 : ; own, indx0 : SELF=full;")[0], ElementsAre(0x8002, 0xFFFF));
}

TEST(PartitionFile, SaysWhereItIsWrong) {
    for (const auto& each :
         std::vector<std::pair<const char*, const char*>>{{"a=1 : ALL\nb=2 : ALL ;", "f:2: 'b' is not a port's GUID"},
                                                          {"a=0x8000 : ALL;", "f:1: 0x8000 is no P_Key"},
                                                          {"a=1, sl=16 : ALL;", "f:1: '16' is not a number"},
                                                          {"a=1;", "a rule is NAME=PKEY"},
                                                          {"# nothing", "it has no rule"}})
        EXPECT_THAT(refusal([&] { keys_from(each.first); }), HasSubstr(each.second));
    ForeignFile conf("a=1 : 0x99;");
    read_partition_file(conf.file, conf.graph);
    EXPECT_THAT(conf.warnings, ElementsAre(HasSubstr("no port of this fabric has the GUID 0x0000000000000099")));
}

TEST(PartitionSection, SaysWhatIsWrong) {
    for (const auto& each : std::vector<std::pair<Settings, const char*>>{
             {{"ib.partitions=[{name: a, pkey: 1, full: all}, {name: b, pkey: 0x8001, full: all}]"}, "P_Key already"},
             {{"ib.partitions=[{name: a, full: [h0], limited: [h0]}]"}, "h0 is listed twice"},
             {{"ib.partitions=[{name: a}]"}, "needs members"},
             {{"ib.partitions=none.conf"}, "none.conf: cannot be read"},
             {{"ib.partitions=[{name: a, full: [h0]}]", "traffic=[{from: h1, to: h0, partition: a}]"},
              "h1 is no member"},
             {{"faults=[{kind: manager-down, host: h1}]"}, "h1 runs no subnet manager"},
             {{"traffic=[{from: h1, to: h0, path: 1}]"}, "the last path is 0"}})
        EXPECT_THAT(refusal([&] { scenario_of("star:hosts=2", each.first); }), HasSubstr(each.second));
}

TEST(PartitionSection, FlowsThatCannotArriveAreFindings) {
    EXPECT_EQ(Experiment("planes").findings(Finding::Kind::partitioned), 2U);
    EXPECT_THAT(scenario_of("star:hosts=2",
                            {"ib.partitions=[{name: a, first: true, full: all}, {name: b, first: true, full: [h1]}]"})
                    .warnings,
                ElementsAre(HasSubstr("partition b cannot be first at h1")));
}

TEST(FlowFile, GivesEndsPrioritySizeAndStart) {
    ForeignFile listed("1\r\n2 0 3 100 5000 0.000002\r\n");
    const FlowSpec flow = read_flow_file(listed.file, listed.graph, {}).at(0);
    EXPECT_EQ(std::tuple(listed.graph[flow.from].name, listed.graph[flow.to].name, flow.sl, flow.size.value().count,
                         flow.start),
              std::tuple("h2", "h0", 3, 5000, Time(2us)));
    ForeignFile wrong("1\n2 9 3 100 5000 0\n");
    EXPECT_THAT(refusal([&] { read_flow_file(wrong.file, wrong.graph, {}); }),
                HasSubstr("f:2: the topology has no host"));
}

TEST(SizeDistribution, IsLinearBetweenItsPoints) {
    ForeignFile points("0 0\n1000 50\n9000 100\n");
    const SizeDistribution sizes(points.file);
    EXPECT_DOUBLE_EQ(sizes.mean(), (500 + 5000) / 2.0);
    Random random(1, 0);
    int small = 0;
    for (int draw = 0; draw < 10'000; ++draw) small += sizes.draw(random).count <= 500 ? 1 : 0;
    EXPECT_NEAR(small, 2500, 150);
    EXPECT_THAT(refusal([] {
                    ForeignFile falling("5 60\n4 100\n");
                    SizeDistribution{falling.file};
                }),
                HasSubstr("f:2: sizes and percentages"));
}

}  // namespace
}  // namespace fabemu::test
