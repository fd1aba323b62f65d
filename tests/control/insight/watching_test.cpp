// Traces and frames, against arithmetic.
#include <gtest/gtest.h>

#include "control/insight/tracer.h"
#include "control/run/result.h"
#include "tests/support/scenarios.h"

namespace fabemu::test {
namespace {

json::value trace_one(Experiment& lab, Time from, Time to) {
    lab.run_to(from);
    const Tracer tracer(lab.run.fabric().state(), lab.run.namer(), {{&lab.run.fabric().adapter(lab.node("h1"))}});
    lab.run_to(to);
    return tracer.packets(lab.run.zero()).at(0);
}

// Each sender fills its 128 KiB, which is 31 packets, and the output takes one of each in turn.
TEST(Tracer, FindsTheWaitOfAnIncast) {
    Experiment lab("star:hosts=3", {"link.rate=100Gbps", "traffic=[{pattern: incast, to: h0}]"});
    const json::value packet = trace_one(lab, 100us, 200us);
    const json::array& hops = packet.at("hops").as_array();
    ASSERT_EQ(hops.size(), 2U);
    EXPECT_EQ(hops[0].at("reason"), "no-credits");
    EXPECT_EQ(hops[1].at("reason"), "queue");
    const double one = 4122 * 8 / 100e3;
    EXPECT_NEAR(number_of(hops[1].at("wait_us")), 60 * one, 2 * one);
    EXPECT_NEAR(number_of(hops[1].at("queue_bytes")), 60 * 4122, 2 * 4122);
    EXPECT_NEAR(number_of(packet.at("total_us")),
                number_of(hops[0].at("wait_us")) + number_of(hops[1].at("wait_us")) + 0.4 + one, 1e-6);
}

TEST(Tracer, ShowsWhereAPacketIsStuckOrLost) {
    const auto with = [](const std::string& fault) {
        Experiment lab("star:hosts=2", {"mode=roce", "roce.cc=off", "traffic=[{from: h1, to: h0, rate: 100Gbps}]",
                                        "faults=[" + fault + "]"});
        return trace_one(lab, 100us, 300us);
    };
    const json::value stuck = with("{kind: stall, host: h0}");
    EXPECT_EQ(stuck.at("fate"), "under-way");
    EXPECT_EQ(stuck.at("hops").as_array().back().at("reason"), "paused");
    const json::value lost = with("{kind: drop, link: [s0, h0], every: 1}");
    EXPECT_EQ(lost.at("dropped_at"), "s0 port 1");
    EXPECT_EQ(lost.at("drop_reason"), "link-loss");
}

TEST(Recorder, ChangesNoResultAndLeavesNoGap) {
    for (const char* name : {"pfc-storm", "manager-failover", "credit-loop", "lone-flow"}) {
        const Scenario scenario = scenario_of(name);
        std::array<std::string, 2> results;
        for (const bool records : {false, true}) {
            HeapBufferPool buffers;
            fabemu::Run run(scenario, buffers, {.divided_from = records ? 0 : SIZE_MAX, .records = records});
            while (!run.ended()) run.advance(kNever, 1000);
            results.at(records ? 1 : 0) = pretty(result_of(run, {}));
            Time reached{};
            for (const Frame& frame : run.take_recording()) EXPECT_EQ(frame.from, std::exchange(reached, frame.to));
            EXPECT_EQ(reached >= run.horizon() - run.zero(), records) << name;
        }
        EXPECT_TRUE(results[0] == results[1]) << name;
    }
}

}  // namespace
}  // namespace fabemu::test
