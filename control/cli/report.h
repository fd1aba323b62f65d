// Results, in words.
#pragma once

#include "control/insight/json.h"

namespace fabemu::cli {

constexpr size_t kFlowsListed = 32;

/// With the diagnosis if something has failed, or if `explains`.
std::string report_text(const std::string& scenario, const json::object& result, bool explains = false);

/// How one of a result's apps ended.
std::string app_outcome(const json::value& app);

/// Of what `compare --json` gives.
std::string comparison_text(const std::string& scenario, const json::object& comparison);

}  // namespace fabemu::cli
