// A scenario, read and validated.
#pragma once

#include <filesystem>

#include "control/sm/subnet_policy.h"
#include "control/workload/flow_spec.h"
#include "dataplane/flow/ib_port.h"

namespace fabemu {

struct AppSpec {
    std::string origin;
    uint32_t host = 0;
    std::vector<std::string> command;
    bool background = false;
};

struct CaptureSpec {
    Endpoint near;
    std::filesystem::path file;
};

struct Expectation {
    enum class Comparison : uint8_t { equal, unequal, less_or_equal, greater_or_equal, less, greater };

    std::string origin;
    std::string expression;
    std::string path;
    Comparison comparison{};
    std::string value;
};

struct Scenario {
    std::string name;  ///< the SPEC, as given
    uint64_t seed = 1;
    Graph graph;
    Time switch_latency = 200ns;
    LaneBuffers buffers;
    bool embedded_manager = true;
    SubnetPolicy policy;

    std::vector<FlowSpec> flows;
    std::vector<AppSpec> apps;
    std::vector<CaptureSpec> captures;
    Time warmup{};
    std::optional<Time> duration;
    std::vector<Expectation> expectations;

    std::vector<std::string> warnings;  ///< about settings that are valid, but have no effect
};

struct Override {
    std::string assignment;  ///< KEY=VALUE
    std::string given_as;    ///< the flag, for messages
};

/// `spec` is a file, the name of one in `shipped`, or a generator. Throws InputError.
Scenario load_scenario(const std::string& spec, const std::vector<Override>& overrides,
                       const std::filesystem::path& shipped);

}  // namespace fabemu
