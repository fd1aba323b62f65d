// Column widths and plurals.
#include "control/cli/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "control/topology/quantity.h"

namespace fabemu::cli {

Table::Table(std::vector<std::string> headings) {
    for (std::string& heading : headings) {
        right_.push_back(heading.starts_with('>'));
        if (right_.back()) heading.erase(0, 1);
    }
    add(std::move(headings));
}

std::string Table::text() const {
    std::vector<size_t> widths(right_.size());
    for (const auto& row : rows_) {
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string out;
    for (const auto& row : rows_) {
        for (size_t i = 0; i < row.size(); ++i) {
            out += right_[i] ? fmt::format("{:>{}}  ", row[i], widths[i]) : fmt::format("{:<{}}  ", row[i], widths[i]);
        }
        out.erase(out.find_last_not_of(' ') + 1);
        out += '\n';
    }
    return out;
}

std::string cell(const json::value& value) {
    if (value.is_null()) return "-";
    if (value.is_string()) return text_of(value);
    std::string text = pretty(value);
    text.pop_back();
    return text;
}

std::string counted(const json::value& count, std::string_view one, std::string_view many) {
    return fmt::format("{} {}", cell(count), number_of(count) == 1 ? one : many);
}

std::string counts_text(const json::value& counts) {
    std::vector<std::string> parts;
    for (const auto& entry : counts.as_object())
        parts.push_back(fmt::format("{} {}", std::string(entry.key()), cell(entry.value())));
    return fmt::format("{}", fmt::join(parts, ", "));
}

std::string flows_text(const json::object& flows, size_t limit) {
    Table table({"FLOW", "STATUS", ">DELIVERED", ">Gb/s", ">COMPLETION"});
    std::vector<double> rates;
    size_t done = 0;
    for (const auto& entry : flows) {
        const json::value& flow = entry.value();
        rates.push_back(number_of(flow.at("gbps")));
        done += flow.at("status") == "done" ? 1 : 0;
        if (rates.size() > limit) continue;
        const json::value& fct = flow.at("fct_us");
        table.add({std::string(entry.key()), cell(flow.at("status")),
                   format_size(flow.at("bytes").to_number<uint64_t>()),
                   fmt::format("{:.{}f}", rates.back(), rates.back() < 0.1 ? 4 : 2),
                   fct.is_null() ? "-" : format_time(Time(std::llround(number_of(fct) * 1e6)))});
    }
    if (rates.size() <= limit) return table.text();
    std::sort(rates.begin(), rates.end());
    return table.text() +
           fmt::format(
               "... {} flows in all, {} done; least {:.2f}, median {:.2f}, most {:.2f} Gb/s (--json lists them)\n",
               rates.size(), done, rates.front(), rates[rates.size() / 2], rates.back());
}

std::string findings_text(const json::value& findings, std::string_view prefix) {
    std::string out;
    for (const json::value& finding : findings.as_array()) {
        out += fmt::format("{}{}: {}\n", prefix, cell(finding.at("kind")), cell(finding.at("message")));
    }
    return out;
}

}  // namespace fabemu::cli
