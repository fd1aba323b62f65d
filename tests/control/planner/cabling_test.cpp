// A fabric's cables against its plan.
#include "control/planner/cabling.h"

#include <gmock/gmock.h>

#include "tests/support/scenarios.h"

namespace fabemu::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> cabling_faults(const std::string& built, const std::string& plan) {
    const auto graph_of = [](const std::string& links) {
        return scenario_of("star:hosts=1", {"topology={switches: [l0, l1, s], hosts: [a, b], links: [" + links + "]}"})
            .graph;
    };
    std::vector<std::string> messages;
    for (const CablingFault& fault : compare_cabling(graph_of(built), graph_of(plan)))
        messages.push_back(fault.message);
    return messages;
}

TEST(Cabling, OrderDoesNotCountWithoutPortNumbers) {
    EXPECT_THAT(cabling_faults("[s, l1], [l0, s], [b, l1], [a, l0]", "[a, l0], [b, l1], [l0, s], [l1, s]"),
                ElementsAre());
}

TEST(Cabling, NamesEachKindOfFault) {
    const std::string plan = "[a, l0], [b, l1], [l0, s], [l0, s], {ends: [l1, s], rate: NDR}";
    EXPECT_THAT(
        cabling_faults("[a, l1], [b, l0], [l0, s], [l0, s], [l1, s]", plan),
        ElementsAre("two cables are swapped: a goes to l1 and should go to l0; b goes to l0 and should go to l1"));
    EXPECT_THAT(cabling_faults("[a, l0], [b, l0], [l0, s], [l0, s], [l1, s]", plan),
                ElementsAre("b goes to l0 and should go to l1"));
    EXPECT_THAT(cabling_faults("[a, l0], [b, l1], [l0, s], [l1, s]", plan),
                ElementsAre("the cable between l0 and s is missing"));
    EXPECT_THAT(cabling_faults(plan + ", [l0, l1]", plan),
                ElementsAre("the cable between l0 and l1 is not in the plan"));
    EXPECT_THAT(cabling_faults("[a, l0], [b, l1], [l0, s], [l0, s], {ends: [l1, s], rate: 2xNDR}", plan),
                ElementsAre(testing::HasSubstr("runs at 2xNDR (200 Gb/s), and the plan has 4xNDR")));
}

TEST(Cabling, PortsCountWhereBothNameThem) {
    const std::string trunk = ", ['l0:9', 's:1'], ['l1:9', 's:2']";
    EXPECT_THAT(cabling_faults("[a, 'l0:2'], [b, 'l0:1']" + trunk, "[a, 'l0:1'], [b, 'l0:2']" + trunk),
                ElementsAre(testing::HasSubstr("a goes to l0:2 and should go to l0:1; b goes to l0:1")));
}

TEST(Cabling, AHostsLostCableDoesNotRenameItsOthers) {
    const std::string rest = ", [b, l1], [l0, s], [l1, s]";
    EXPECT_THAT(cabling_faults("[a, l1]" + rest, "[a, l0], [a, l1]" + rest),
                ElementsAre("the cable between a/emu0 and l0 is missing"));
}

}  // namespace
}  // namespace fabemu::test
