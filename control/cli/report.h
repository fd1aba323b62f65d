// A run's result, in words.
#pragma once

#include "control/insight/json.h"

namespace fabemu::cli {

std::string report_text(const std::string& scenario, const json::object& result);

}  // namespace fabemu::cli
