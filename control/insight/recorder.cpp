// The period doubles, so the frames stay equally long.
#include "control/insight/recorder.h"

namespace fabemu {
namespace {

// Which keeps a report to some megabytes.
constexpr size_t kPortFrames = 1'000'000;
constexpr size_t kFewestFrames = 24;
constexpr size_t kMostFrames = 200;

}  // namespace

Recorder::Recorder(Observatory& observatory)
    : watch_(observatory),
      most_(std::clamp(kPortFrames / observatory.ports().size(), kFewestFrames, kMostFrames) / 2 * 2),
      next_(observatory.now() + period_) {}

void Recorder::take() {
    frames_.push_back(watch_.take());
    if (frames_.size() == most_) {
        std::vector<Frame> joined;
        for (size_t index = 0; index < most_; index += 2)
            joined.emplace_back(std::move(frames_[index])).absorb(frames_[index + 1]);
        frames_ = std::move(joined);
        period_ *= 2;
    }
    next_ += period_;
}

std::vector<Frame> Recorder::finish(Time end) {
    // The rates of a short frame would be mostly chance.
    Frame last = watch_.take();
    if (frames_.empty() || 2 * (last.to - last.from) >= period_) {
        frames_.push_back(std::move(last));
    } else {
        frames_.back().absorb(last);
    }
    for (; frames_.size() > 1 && frames_.back().from >= end; frames_.pop_back()) {
        Frame& before = frames_[frames_.size() - 2];
        const Time to = before.to;
        before.absorb(frames_.back());
        before.to = to;
    }
    return std::move(frames_);
}

}  // namespace fabemu
