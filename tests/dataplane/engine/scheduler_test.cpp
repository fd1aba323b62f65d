// The wheel against the heap, and timers.
#include <gtest/gtest.h>

#include "dataplane/engine/node.h"
#include "dataplane/engine/random.h"

namespace fabemu {
namespace {

TEST(WheelScheduler, GivesTheOrderOfAPlainHeap) {
    for (uint32_t seed = 0; seed < 40; ++seed) {
        Random random(seed, 0);
        const auto wheel = std::make_unique<WheelScheduler>();
        HeapScheduler heap;
        Time now{};
        // From ties within a slot to far beyond the wheel, and from a nearly empty queue to crowded slots.
        const uint64_t widest = 4 + seed % 10 * 3;
        const uint64_t crowd = seed < 20 ? 4 : 3000;
        for (uint32_t step = 0, size = 0; step < 20'000; ++step) {
            if (random.below(2 * crowd) >= size) {
                const Event event(now + Time(random.below(uint64_t{1} << random.below(widest))),
                                  static_cast<NodeId>(random.below(3)), static_cast<EventKind>(random.below(6)), step);
                wheel->push(event);
                heap.push(event);
                ++size;
                continue;
            }
            ASSERT_EQ(wheel->first_time(), heap.first_time());
            Event ours;
            Event expected;
            ASSERT_FALSE(wheel->pop_until(heap.first_time() - Time(1), ours));
            ASSERT_TRUE(heap.pop_until(kNever, expected));
            ASSERT_TRUE(wheel->pop_until(expected.time, ours));
            ASSERT_EQ(ours.target, expected.target) << "seed " << seed << ", step " << step;
            now = ours.time;
            --size;
        }
    }
}

struct Alarm final : Node {
    explicit Alarm(Engine& owner) : Node(owner, {}) {}
    [[nodiscard]] PortNumber port_count() const override { return 0; }
    Port& port(PortNumber /*number*/) override { throw std::logic_error("no ports"); }
    [[nodiscard]] bool is_switch() const override { return false; }
    [[nodiscard]] Time latency() const override { return {}; }
    void on_link_change(PortNumber /*number*/) override {}
    void handle(const Event& /*event*/) override {
        if (timer.expired()) fired.push_back(now());
    }

    Timer timer{*this, 0};
    std::vector<Time> fired;
};

TEST(Timer, FiresOnceAtItsLastDeadline) {
    HeapBufferPool buffers;
    Engine engine(buffers);
    Alarm later(engine);
    Alarm earlier(engine);
    Alarm cancelled(engine);
    for (Alarm* alarm : {&later, &earlier, &cancelled}) alarm->timer.set(10us);
    later.timer.set(30us);
    earlier.timer.set(5us);
    cancelled.timer.cancel();
    engine.run_until(1s);
    EXPECT_EQ(later.fired, std::vector<Time>{30us});
    EXPECT_EQ(earlier.fired, std::vector<Time>{5us});
    EXPECT_TRUE(cancelled.fired.empty());
    EXPECT_EQ(engine.next_event(), kNever);
}

}  // namespace
}  // namespace fabemu
