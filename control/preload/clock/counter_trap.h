// Puts rdtsc on the fabric's clock, by having it trap. That starts when a thread opens a device, and its later threads
// inherit it. So shells and launchers never pay for it.
#pragma once

namespace fabemu::preload {

/// The trap survives exec, and would kill the next program in its loader. While this exists the thread is without it.
class TrapLifted {
public:
    TrapLifted();
    TrapLifted(const TrapLifted&) = delete;
    TrapLifted& operator=(const TrapLifted&) = delete;
    ~TrapLifted();

private:
    bool was_set_;
};

}  // namespace fabemu::preload
