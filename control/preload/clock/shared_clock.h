// This process's view of its lab's clock.
#pragma once

#include <cstdint>
#include <ctime>

namespace fabemu::preload {

constexpr int64_t kNsOfSecond = 1'000'000'000;

inline int64_t in_ns(const timespec& time) {
    return time.tv_sec * kNsOfSecond + time.tv_nsec;
}

inline timespec timespec_of(int64_t ns) {
    return {ns / kNsOfSecond, ns % kNsOfSecond};
}

/// False outside a lab that has one, where every hook does nothing.
bool has_fabric_clock();

/// By a system call, since the vDSO reads the time stamp counter, which may trap.
int64_t real_time(clockid_t clock);

/// In place of CLOCK_MONOTONIC. It never goes back.
int64_t fabric_time();

double ticks_per_ns();

}  // namespace fabemu::preload
