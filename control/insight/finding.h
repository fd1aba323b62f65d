// Something about a fabric that its user should know.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace fabemu {

struct Finding {
    enum class Kind : uint8_t { unreachable, credit_loop, credit_limited, starved_lane, deadlock, retry_exceeded };

    /// By Kind.
    static constexpr std::array<std::string_view, 6> kKindNames{"unreachable",  "credit-loop", "credit-limited",
                                                                "starved-lane", "deadlock",    "retry-exceeded"};

    Kind kind;
    std::string message;
    std::vector<std::string> nodes;

    [[nodiscard]] std::string_view kind_name() const { return kKindNames.at(static_cast<size_t>(kind)); }
};

}  // namespace fabemu
