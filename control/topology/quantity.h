// Numbers with units, as people write them. Each parser throws InputError with the cause.
#pragma once

#include <string>
#include <string_view>

#include "dataplane/engine/link_speed.h"

namespace fabemu {

uint64_t parse_integer(std::string_view text, uint64_t least, uint64_t most);
Time parse_time(std::string_view text);
Bytes parse_size(std::string_view text);
Rate parse_rate(std::string_view text);

/// A data rate, or a name such as NDR or 1xSDR. A name without a width is 4x.
LinkSpeed parse_link_speed(std::string_view text);

std::string format_time(Time time);
std::string format_size(uint64_t bytes);

}  // namespace fabemu
