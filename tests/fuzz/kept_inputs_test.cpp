// Each target's seeds, and the inputs that have broken it.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "tests/fuzz/fuzz.h"

namespace fabemu::fuzz {
namespace {

using KeptInputs = testing::TestWithParam<Target>;

TEST_P(KeptInputs, DoNoHarm) {
    size_t count = 0;
    for (const auto& entry :
         std::filesystem::directory_iterator(std::filesystem::path(FABEMU_TESTS) / "fuzz/inputs" / GetParam().name)) {
        std::ifstream file(entry.path(), std::ios::binary);
        const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
        EXPECT_NO_THROW(GetParam().run(Input(bytes))) << entry.path();
        ++count;
    }
    EXPECT_GT(count, 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, KeptInputs, testing::ValuesIn(kTargets),
                         [](const auto& each) { return each.param.name; });

}  // namespace

// GoogleTest would print its pointers, which would change the tests' names from one run to the next.
void PrintTo(const Target& target, std::ostream* out) {
    *out << target.name;
}

}  // namespace fabemu::fuzz
