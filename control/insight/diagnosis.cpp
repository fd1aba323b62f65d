// Senders know that they failed, and other nodes know what they dropped. The packets' addresses join the two.
#include "control/insight/diagnosis.h"

#include <fmt/format.h>

#include <set>

#include "control/insight/dead_links.h"

namespace fabemu {
namespace {

using Kind = Finding::Kind;

bool has(const std::vector<std::string>& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

/// As libibverbs words them, which is what the user has seen.
std::string_view status_text(uint32_t status) {
    switch (status) {
        case IBV_WC_RETRY_EXC_ERR: return "transport retry counter exceeded";
        case IBV_WC_RNR_RETRY_EXC_ERR: return "RNR retry counter exceeded";
        case IBV_WC_REM_ACCESS_ERR: return "remote access error";
        case IBV_WC_REM_INV_REQ_ERR: return "remote invalid request error";
        case IBV_WC_REM_OP_ERR: return "remote operation error";
        case IBV_WC_BAD_RESP_ERR: return "bad response error";
        case IBV_WC_LOC_PROT_ERR: return "local protection error";
        case IBV_WC_LOC_LEN_ERR: return "local length error";
        case IBV_WC_MW_BIND_ERR: return "memory bind operation error";
        default: return "local QP operation error";
    }
}

std::string remedy_for(const Finding& finding, bool is_ethernet) {
    if (finding.kind == Kind::deadlock)
        return is_ethernet ? "Take the cycle out of the routes, as roce.routing: updn does. roce.pfc_watchdog breaks "
                             "it by dropping."
                           : "Take the cycle out of the routes, as ib.routing: auto does.";
    if (finding.kind == Kind::victim_flow)
        return is_ethernet
                   ? "Turn on congestion control (roce.cc: dcqcn), or move the victim to a priority of its own."
                   : "Turn on congestion control (ib.cc: on), or move the victim to an SL with a VL of its own.";
    return fmt::format("See why {} does not take what it is sent. {}", finding.place,
                       is_ethernet ? "roce.pfc_watchdog or roce.nic_watchdog keeps its pauses from spreading."
                                   : "A short ib.hoq_lifetime keeps the stall from spreading.");
}

std::string place_of(const Cause& cause) {
    if (!cause.place.empty()) return cause.place;
    return cause.port->node().is_switch() ? link_name(*cause.port) : port_name(*cause.port);
}

void drop_beginnings_of_storms(std::vector<Finding>& seen) {
    std::set<std::string> origins;
    for (const Finding& finding : seen) {
        if (finding.kind == Kind::pause_storm || finding.kind == Kind::credit_stall) origins.insert(finding.place);
    }
    std::erase_if(
        seen, [&](const Finding& each) { return each.kind == Kind::slow_receiver && origins.contains(each.place); });
}

class Diagnosis {
public:
    Diagnosis(const Directory& directory, Time zero) : directory_(directory), zero_(zero), connections_(directory) {}

    std::vector<Finding> make(std::vector<Finding> seen) {
        each_incident([&](const Incident& incident, const Port& port) { note_symptom(incident, port); });
        for (const bool of_sequence : {false, true}) {
            each_incident([&](const Incident& incident, const Port& port) {
                const bool is_gap =
                    incident.what == Mishap::out_of_sequence || incident.what == Mishap::wrong_first_psn;
                if (is_gap == of_sequence) note_cause(incident, port, is_gap);
            });
        }
        drop_beginnings_of_storms(seen);
        for (Finding& finding : seen) complete(finding);
        for (auto& entry : stories_) explain_alone(entry.second);

        std::vector<Finding> findings;
        findings.reserve(groups_.size() + seen.size());
        for (const auto& entry : groups_) findings.push_back(finding_of(entry.second));
        findings.insert(findings.end(), seen.begin(), seen.end());
        std::stable_sort(findings.begin(), findings.end(),
                         [](const Finding& a, const Finding& b) { return a.from < b.from; });
        return findings;
    }

private:
    /// What became of one flow.
    struct Story {
        FlowId id;
        const Adapter* sender = nullptr;
        const Incident* timeout = nullptr;
        const Incident* failure = nullptr;
        bool is_explained = false;
        bool has_lost_packets = false;
    };

    /// All that has one cause in one place.
    struct Group {
        Cause cause;
        Time first = kNever;
        Time last{};
        uint64_t packets = 0;
        std::vector<const Story*> stories;
        std::set<const Story*> known;
    };

    void each_incident(const std::function<void(const Incident&, const Port&)>& visit) const {
        const auto of_node = [&](Node& node) {
            for (const Incident& incident : node.incidents()) {
                if (incident.last >= zero_) visit(incident, node.port(incident.port));
            }
        };
        for (const auto& each : directory_.fabric().switches) of_node(*each);
        for (const auto& each : directory_.fabric().adapters) of_node(*each);
    }

    Story& story_of(QpPlace from, const std::string& to, Qpn to_qp) {
        const std::string name = from.adapter != nullptr ? from.adapter->name() : "a stranger";
        Story& story = stories_[{name, to, to_qp}];
        if (story.id.from.empty()) {
            story.id = {from.adapter != nullptr ? directory_.name_of(*from.adapter, from.number) : "", name, to,
                        raw(from.number), raw(to_qp)};
            story.sender = from.adapter;
        }
        return story;
    }

    // A response belongs to the flow that it answers.
    Story& story_of(const wire::Headers& headers) {
        const QpPlace sender = connections_.sender_of(headers);
        if (!headers.info().is_response() || sender.adapter == nullptr)
            return story_of(sender, directory_.name_of_destination(headers), headers.bth.destination);
        return story_of({directory_.at(destination_of(headers)), headers.bth.destination}, sender.adapter->name(),
                        sender.number);
    }

    void note_symptom(const Incident& incident, const Port& port) {
        if (incident.what != Mishap::timeout && incident.what != Mishap::failed) return;
        const wire::Headers& headers = incident.headers;
        const bool has_peer = wire::service_of(headers.bth.opcode) != wire::Service::ud;
        Story& story = story_of({static_cast<const Adapter*>(&port.node()), headers.deth.source},
                                has_peer ? directory_.name_of_destination(headers) : "", headers.bth.destination);
        (incident.what == Mishap::timeout ? story.timeout : story.failure) = &incident;
    }

    Group& add(const Cause& cause, const Incident& incident, Story* story) {
        const auto key = std::tuple(cause.kind, place_of(cause), cause.remedy);
        Group& group = groups_.try_emplace(key, Group{cause}).first->second;
        group.first = std::min(group.first, std::max(incident.first, zero_));
        group.last = std::max(group.last, incident.last);
        if (story != nullptr && group.known.insert(story).second) group.stories.push_back(story);
        if (story != nullptr) story->is_explained = true;
        return group;
    }

    // A gap in the sequence means something of its own only if no drop accounts for it.
    void note_cause(const Incident& incident, const Port& port, bool is_gap) {
        if (incident.what == Mishap::link_went_down) {
            if (!port.is_up() && port.peer() != nullptr) add(dead_link_at(port), incident, nullptr);
            return;
        }
        const auto cause = cause_of(incident, port, directory_, connections_);
        if (!cause) return;
        Story& story = story_of(incident.headers);
        if (is_gap && story.has_lost_packets) return;
        story.has_lost_packets = !is_gap || story.has_lost_packets;
        const bool has_suffered = story.failure != nullptr || (story.timeout != nullptr && story.timeout->count > 1);
        // The responder's own refusal has put it into the error state, and is the cause.
        const bool follows = cause->kind == Kind::peer_not_ready && story.failure != nullptr &&
                             story.failure->own != IBV_WC_RETRY_EXC_ERR;
        if ((has_suffered || !cause->needs_symptom) && !follows)
            add(*cause, incident, &story).packets += incident.count;
    }

    /// Adds the remedy to what the lookout has seen, and the flows that cross a storm or a deadlock.
    void complete(Finding& finding) {
        if (finding.remedy.empty()) finding.remedy = remedy_for(finding, directory_.fabric().is_ethernet());
        if (finding.kind == Kind::slow_receiver) finding.flows.clear();  // to be found again, with those that gave up
        if (!finding.flows.empty()) return;
        const std::set<const Port*> ports(finding.ports.begin(), finding.ports.end());
        const auto crosses = [&](const std::vector<const Port*>& path) {
            return std::any_of(path.begin(), path.end(), [&](const Port* port) { return ports.contains(port); });
        };
        std::vector<const Story*> suffering;
        for (auto& [key, story] : stories_) {
            const Incident* symptom = story.failure != nullptr ? story.failure : story.timeout;
            if (symptom == nullptr || symptom->last - zero_ < finding.from ||
                !crosses(trace(story.sender->port(), symptom->headers)))
                continue;
            story.is_explained = true;
            suffering.push_back(&story);
            finding.flows.push_back(story.id);
        }
        for (const ActiveFlow& flow : directory_.flows_since(zero_ + finding.from).first) {
            const bool is_known = std::any_of(suffering.begin(), suffering.end(),
                                              [&](const Story* story) { return story->id == flow.id; });
            if (!is_known && crosses(flow.path)) finding.flows.push_back(flow.id);
        }
        finding.message += effect_text(suffering, false);
    }

    void explain_alone(Story& story) {
        if (story.failure == nullptr) return;
        if (const auto cause = local_cause_of(static_cast<ibv_wc_status>(story.failure->own), *story.sender)) {
            add(*cause, *story.failure, &story);
        } else if (!story.is_explained) {
            add({Kind::retry_exceeded, &story.sender->port(),
                 fmt::format("{} gave up on a request, though this process saw none of its packets dropped",
                             story.sender->name()),
                 "If the peer is a guest or in another part, look there. Otherwise the timeout is shorter than the "
                 "wait in the queues: raise it."},
                *story.failure, &story);
        }
    }

    static std::string effect_text(const std::vector<const Story*>& stories, bool lists_others) {
        std::map<std::string, std::vector<FlowId>> by_effect;
        for (const Story* story : stories) {
            if (story->failure != nullptr) {
                by_effect[fmt::format("Failed with '{}'", status_text(story->failure->own))].push_back(story->id);
            } else if (story->timeout != nullptr || lists_others) {
                by_effect[story->timeout != nullptr ? "Timed out and went on" : "Hit"].push_back(story->id);
            }
        }
        std::string text;
        for (const auto& [effect, flows] : by_effect) text += fmt::format(". {}: {}", effect, list_some(flows));
        return text;
    }

    [[nodiscard]] Finding finding_of(const Group& group) const {
        const Port& port = *group.cause.port;
        Finding finding{group.cause.kind, "", {port.node().name()}, place_of(group.cause), group.cause.remedy};
        const bool is_of_link = finding.place != port.node().name() && port.peer() != nullptr;
        if (is_of_link) finding.nodes.push_back(port.peer()->node().name());
        for (const Story* story : group.stories) finding.flows.push_back(story->id);
        if (is_of_link || !port.node().is_switch()) finding.ports = {&port};
        finding.from = group.first - zero_;
        finding.until = finding.kind == Kind::dead_link && !port.is_up() ? kNever : group.last - zero_;
        const std::string count =
            group.packets != 0 ? fmt::format(" ({} {})", group.packets, group.packets == 1 ? "packet" : "packets") : "";
        finding.message = fmt::format("{}: {}{}{}", when_text(finding.from, finding.until), group.cause.what, count,
                                      effect_text(group.stories, true));
        return finding;
    }

    const Directory& directory_;
    Time zero_;
    Connections connections_;
    std::map<std::tuple<std::string, std::string, Qpn>, Story> stories_;
    std::map<std::tuple<Kind, std::string, std::string>, Group> groups_;
};

}  // namespace

bool Subject::covers(const FlowId& id) const {
    if (!flow.empty()) return id.name == flow;
    const auto is_at = [this](const std::string& near, uint32_t number, const std::string& far) {
        return (nodes.empty() || has(nodes, near)) && (peers.empty() || has(peers, far)) &&
               qp.value_or(number) == number;
    };
    return is_at(id.from, id.from_qp, id.to) || is_at(id.to, id.to_qp, id.from);
}

std::vector<Finding> diagnose(const Directory& directory, std::vector<Finding> seen, Time zero,
                              const Subject& subject) {
    std::vector<Finding> findings = Diagnosis(directory, zero).make(std::move(seen));
    std::erase_if(findings, [&](const Finding& finding) {
        if (subject.is_everything()) return finding.kind == Kind::congestion;
        const bool is_about_nodes = finding.kind == Kind::dead_link || (!subject.qp && subject.peers.empty());
        const auto is_named = [&](const std::string& node) {
            return has(subject.nodes, node) || has(subject.peers, node);
        };
        return std::none_of(finding.flows.begin(), finding.flows.end(),
                            [&](const FlowId& id) { return subject.covers(id); }) &&
               !(is_about_nodes && std::any_of(finding.nodes.begin(), finding.nodes.end(), is_named));
    });
    return findings;
}

}  // namespace fabemu
