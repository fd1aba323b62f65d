// Turns what is seen again and again into one finding that says when it was there.
#pragma once

#include <map>

#include "control/insight/finding.h"
#include "dataplane/engine/units.h"

namespace fabemu {

struct Observation {
    Finding finding;
    std::string subject;  ///< the same for as long as it is the same trouble
    size_t extent = 0;    ///< the finding is worded as it was at its greatest
};

class FindingLog {
public:
    /// Trouble counts once it has been there at `looks` in a row.
    explicit FindingLog(unsigned looks) : looks_needed_(looks) {}

    /// All that is there now, and has been since `from`. Whatever else was there is over.
    void note(std::vector<Observation> seen, Time from, Time now);

    /// In the order in which they were found.
    void append_to(std::vector<Finding>& findings) const;

private:
    struct Streak {
        Time since{};
        unsigned looks = 0;
    };
    struct Entry {
        Observation greatest;
        Time first{};
        Time last{};
        uint64_t episodes = 0;
    };

    unsigned looks_needed_;
    std::map<std::string, Streak> streaks_;
    std::map<std::string, size_t> places_;
    std::vector<Entry> entries_;
};

}  // namespace fabemu
