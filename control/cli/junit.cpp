// The elements and attributes that GitLab, Jenkins and GitHub's reporters all read.
#include "control/cli/junit.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "control/cli/report.h"
#include "control/cli/text.h"

namespace fabemu::cli {
namespace {

/// XML has no way to write most control characters, so they become question marks.
std::string escaped(std::string_view text) {
    std::string safe;
    for (const char c : text) {
        if (std::string_view("&<>\"").find(c) != std::string_view::npos) {
            safe += fmt::format("&#{};", static_cast<int>(c));
        } else {
            safe += static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t' ? '?' : c;
        }
    }
    return safe;
}

struct TestCase {
    std::string group;
    std::string name;
    std::string failure;  ///< empty if it passed
};

TestCase app_case(const json::value& app) {
    std::string name = cell(app.at("host")) + ":";
    for (const json::value& word : app.at("run").as_array()) name.append(" ").append(cell(word));
    return {"apps", name, app.at("failed") == true ? app_outcome(app) : ""};
}

}  // namespace

std::string junit_text(const std::string& scenario, const json::object& result, const std::string& trouble) {
    std::vector<TestCase> cases;
    for (const json::value& each : result.at("expectations").as_array()) {
        const std::string value = each.at("value").is_null() ? "null" : cell(each.at("value"));
        cases.push_back(
            {"expect", cell(each.at("expression")), each.at("holds") == true ? "" : "the value is " + value});
    }
    for (const json::value& app : result.at("apps").as_array()) cases.push_back(app_case(app));
    if (!trouble.empty()) cases.push_back({"run", "runs to its end", trouble});

    const std::string suite = escaped(fmt::format("{} ({})", scenario, cell(result.at("mode"))));
    std::string text = fmt::format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" time=\"{:.3f}\">\n",
        suite, cases.size(),
        std::count_if(cases.begin(), cases.end(), [](const TestCase& c) { return !c.failure.empty(); }),
        number_of(result.at("cost").at("wall_s")));
    std::map<std::string, int> seen;  // reporters show only one of the cases that share a name
    for (const TestCase& each : cases) {
        const int count = ++seen[each.name];
        text += fmt::format(R"(    <testcase classname="{}.{}" name="{}{}")", suite, each.group, escaped(each.name),
                            count > 1 ? fmt::format(" ({})", count) : "");
        text += each.failure.empty()
                    ? "/>\n"
                    : fmt::format("><failure message=\"{0}\">{0}</failure></testcase>\n", escaped(each.failure));
    }
    return text + fmt::format("    <system-out>{}</system-out>\n  </testsuite>\n</testsuites>\n",
                              escaped(report_text(scenario, result)));
}

}  // namespace fabemu::cli
