// libFuzzer's way in. FABEMU_FUZZ names the target.
#include <cstdlib>

#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace fabemu::fuzz;
    const char* name = std::getenv("FABEMU_FUZZ");
    for (const Target& target : kTargets) {
        if (name == nullptr || std::strcmp(name, target.name) != 0) continue;
        target.run(Input({data, size}));
        return 0;
    }
    throw std::invalid_argument("FABEMU_FUZZ names no target");
}
