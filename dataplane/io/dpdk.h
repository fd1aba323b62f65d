// DPDK's environment, and payload buffers in its mbufs. Needs no hugepages and no privilege.
#pragma once

#include <memory>
#include <string>

#include "dataplane/engine/buffer.h"

namespace fabemu {

/// Makes the calling thread the main lcore, on all the CPUs that it had before. A process can do this only once.
class DpdkEnvironment {
public:
    /// DPDK keeps its files below `runtime_directory`.
    explicit DpdkEnvironment(const std::string& runtime_directory);
    DpdkEnvironment(const DpdkEnvironment&) = delete;
    DpdkEnvironment& operator=(const DpdkEnvironment&) = delete;
    ~DpdkEnvironment();
};

/// Grows in steps, since all of a DPDK pool is resident from the start.
class MbufPool final : public BufferPool {
public:
    explicit MbufPool(const DpdkEnvironment& environment);
    ~MbufPool() override;

private:
    class Step;

    uint8_t* take() override;
    void give_back(uint8_t* data) override;

    std::vector<std::unique_ptr<Step>> steps_;
};

}  // namespace fabemu
