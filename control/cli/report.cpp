// The sections of a report.
#include "control/cli/report.h"

#include <fmt/format.h>

#include "control/cli/text.h"
#include "control/topology/quantity.h"

namespace fabemu::cli {
namespace {

constexpr size_t kFlowsListed = 32;

std::string apps_text(const json::array& apps) {
    Table table({"HOST", "APP", "OUTCOME"});
    for (const json::value& app : apps) {
        std::vector<std::string> words;
        for (const json::value& word : app.at("run").as_array()) words.push_back(cell(word));
        const std::string outcome =
            app.at("status").is_null() ? "still running at the end" : "exit status " + cell(app.at("status"));
        table.add({cell(app.at("host")), fmt::format("{}", fmt::join(words, " ")),
                   (app.at("failed") == true ? "FAILED: " : "") + outcome});
    }
    return table.text();
}

std::string expectations_text(const json::array& expectations) {
    Table table({"EXPECTATION", ">VALUE", "OUTCOME"});
    for (const json::value& each : expectations) {
        table.add({cell(each.at("expression")), cell(each.at("value")), each.at("holds") == true ? "holds" : "FAILED"});
    }
    return table.text();
}

}  // namespace

std::string report_text(const std::string& scenario, const json::object& result) {
    std::string text =
        fmt::format("{}: InfiniBand, seed {}, {} of fabric time, {:.2f} s of CPU\n", scenario, cell(result.at("seed")),
                    format_time(Time(std::llround(number_of(result.at("fabric_time_us")) * 1e6))),
                    number_of(result.at("cost").at("cpu_s")));
    const auto section = [&](const std::string& body) { text.append("\n").append(body); };
    if (const json::object& flows = result.at("flows").as_object(); !flows.empty())
        section(flows_text(flows, kFlowsListed));
    if (const json::array& apps = result.at("apps").as_array(); !apps.empty()) section(apps_text(apps));

    const json::value& totals = result.at("totals");
    const std::string drops = counts_text(result.at("drops"));
    section(fmt::format("{}, {} retransmitted. {}.\n", counted(totals.at("packet_hops"), "packet-hop", "packet-hops"),
                        cell(totals.at("retransmits")), drops.empty() ? "No drops" : "Drops: " + drops));
    text += findings_text(result.at("findings"), "Finding, ");
    if (const json::array& expected = result.at("expectations").as_array(); !expected.empty())
        section(expectations_text(expected));
    return text;
}

}  // namespace fabemu::cli
