// A run's result as JUnit XML, for the test reports of CI systems.
#pragma once

#include "control/insight/json.h"

namespace fabemu::cli {

/// One suite, with a case for each expectation and each app. A `trouble` with the run itself is one more case.
std::string junit_text(const std::string& scenario, const json::object& result, const std::string& trouble);

}  // namespace fabemu::cli
