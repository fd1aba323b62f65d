// The live clock, on a wall clock of our own.
#include "dataplane/io/live_clock.h"

#include <gtest/gtest.h>

namespace fabemu {
namespace {

const WallClock::time_point kStart{1000s};

TEST(LiveClock, FollowsTheWallAndRepaysASmallLag) {
    LiveClock clock(kStart, 5ms);
    EXPECT_EQ(clock.target(kStart + 10s, kNever), 10s + 5ms);
    EXPECT_EQ(clock.target(kStart + 11s, 11s + 5ms - 900us), 11s + 5ms);
    EXPECT_EQ(clock.wall_time_of(12s + 5ms), kStart + 12s);
    EXPECT_EQ(clock.slowdown(), 1);
}

TEST(LiveClock, NeverRepaysAStall) {
    LiveClock clock(kStart, 0s);
    EXPECT_EQ(clock.target(kStart + 5s, 10us), 10us + 1ms);  // a timeout of 67 ms stays far away
    EXPECT_EQ(clock.target(kStart + 5s + 2ms, kNever), 10us + 3ms);
    EXPECT_EQ(clock.wall_time_of(10us + 4ms), kStart + 5s + 3ms);
}

TEST(LiveClock, ReportsSlowMotion) {
    LiveClock clock(kStart, 0s);
    for (int step = 1; step <= 2000; ++step) clock.target(kStart + step * 1ms, step * 100us);
    EXPECT_NEAR(clock.slowdown(), 10, 0.01);
}

}  // namespace
}  // namespace fabemu
