// Running region by region changes nothing.
#include "control/run/regions.h"

#include <gtest/gtest.h>

#include "control/run/result.h"
#include "control/run/views.h"
#include "tests/support/scenarios.h"

namespace fabemu::test {
namespace {

std::string all_about(const Scenario& scenario, size_t divided_from) {
    HeapBufferPool buffers;
    Run run(scenario, buffers, {.divided_from = divided_from});
    while (!run.ended()) run.advance(kNever, 1000);
    return pretty(result_of(run, {})) + pretty(view_counters(run.fabric(), {}));
}

TEST(Regions, GiveTheResultAndTheCountersOfOneQueue) {
    const std::string jobs =
        "traffic=[{collective: all-reduce, size: 1MiB}, {collective: all-to-all, size: 200KB}, {pattern: incast, to: "
        "h0, size: 100KB}]";
    for (const auto& each : std::vector<std::pair<const char*, Settings>>{
             {"rail:servers=20,rails=2,radix=6",
              {jobs, "ib={adaptive: true, sharp: on, cc: on}", "nvlink.delay=350ns"}},
             {"rail:servers=20,rails=2,radix=6", {jobs, "mode=roce"}},
             {"fat-tree:k=4", {jobs, "mode=roce", "roce.balance=cells"}},
             {"dragonfly:p=1,a=3,h=1", {jobs, "ib.adaptive=true"}},
             {"fat-tree:k=4", {jobs, "faults=[{kind: drop, link: [leaf0, spine0], direction: both, probability: 2%}]"}},
             {"manager-failover", {}},
             {"pfc-deadlock", {}}}) {
        const Scenario scenario = scenario_of(each.first, each.second);
        ASSERT_TRUE(divide_by_switch(scenario));
        EXPECT_EQ(all_about(scenario, 0), all_about(scenario, SIZE_MAX)) << each.first;
    }
}

}  // namespace
}  // namespace fabemu::test
