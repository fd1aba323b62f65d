// An open uverbs device: a shared file that the program holds, and a connection to the lab that it does not see.
#pragma once

#include <pthread.h>

#include "control/abi/control_page.h"
#include "control/abi/device_channel.h"

namespace fabemu::preload {

class Device {
public:
    /// As open(2): a descriptor, or -1 with errno set.
    static int open(int index, int flags);

    /// The device behind a descriptor; null for any other. Fast, since every write(2) asks.
    static Device* of(int fd);

    /// `copy` now refers to what `original` does.
    static void duplicated(int original, int copy);

    /// These descriptors are about to be closed, or have been replaced.
    static void closing(unsigned first, unsigned last);

    /// As write(2) on the kernel's device.
    ssize_t write(const void* command, size_t size);

    [[nodiscard]] int index() const { return index_; }

private:
    int attach();
    int execute(std::span<const uint8_t> command);
    int ring_doorbell(uint32_t handle);
    void release();
    void watch();
    static void after_fork_in_child();

    int index_ = 0;
    UniqueFd socket_;
    UniqueFd file_;
    abi::ControlPage* page_ = nullptr;
    pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;  // one command at a time
    pthread_t watcher_{};
    std::atomic<int> references_{1};
    std::atomic<bool> closing_{false};
    std::atomic<bool> lab_gone_{false};
    bool inherited_ = false;
};

}  // namespace fabemu::preload
