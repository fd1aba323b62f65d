// Streaks of looks, and episodes.
#include "control/insight/finding_log.h"

#include <fmt/core.h>

#include <utility>

namespace fabemu {

void FindingLog::note(std::vector<Observation> seen, Time from, Time now) {
    const auto before = std::exchange(streaks_, {});
    for (Observation& observation : seen) {
        const auto known = before.find(observation.subject);
        Streak& streak = streaks_[observation.subject] = known != before.end() ? known->second : Streak{from};
        if (++streak.looks < looks_needed_) continue;

        const auto [place, is_new] = places_.emplace(observation.subject, entries_.size());
        if (is_new) entries_.push_back({observation, streak.since});
        Entry& entry = entries_[place->second];
        entry.last = now;
        entry.episodes += streak.looks == looks_needed_ ? 1 : 0;
        if (observation.extent >= entry.greatest.extent) entry.greatest = std::move(observation);
    }
}

void FindingLog::append_to(std::vector<Finding>& findings) const {
    for (const Entry& entry : entries_) {
        const auto streak = streaks_.find(entry.greatest.subject);
        const bool lasts = streak != streaks_.end() && streak->second.looks >= looks_needed_;
        Finding& finding = findings.emplace_back(entry.greatest.finding);
        finding.from = entry.first;
        finding.until = lasts ? kNever : entry.last;
        finding.message = fmt::format("{}{}: {}", entry.episodes > 1 ? fmt::format("{} times ", entry.episodes) : "",
                                      when_text(finding.from, finding.until), finding.message);
    }
}

}  // namespace fabemu
