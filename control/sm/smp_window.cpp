// VL15 has no flow control, so the sender limits itself, and repeats.
#include "control/sm/smp_window.h"

#include <fmt/format.h>

#include <algorithm>

namespace fabemu {
namespace {

namespace smp = wire::smp;
using wire::get;
using wire::set;

constexpr size_t kWindow = 8;
constexpr unsigned kAttempts = 6;
constexpr Time kFirstTimeout = 50ms;  // doubles with each attempt

}  // namespace

SmpWindow::SmpWindow(IbAdapter& adapter, std::function<bool(bool)> refill, std::function<void()> on_change)
    : adapter_(adapter), refill_(std::move(refill)), on_change_(std::move(on_change)) {
    adapter_.attach_manager(this);
}

void SmpWindow::start_afresh() {
    queued_.clear();
    outstanding_.clear();
    failures_.clear();
    hurried_ = lost_needed_ = false;
}

void SmpWindow::hurry() {
    hurried_ = true;
    for (auto& entry : outstanding_) entry.second.deadline = std::max(hurried_deadline(entry.second), adapter_.now());
    pump();
}

Time SmpWindow::hurried_deadline(const Outstanding& outstanding) const {
    return outstanding.sent + std::max<Time>(100us, 4 * slowest_answer_);
}

void SmpWindow::pump() {
    while (outstanding_.size() < kWindow && (!queued_.empty() || refill_(outstanding_.empty()))) {
        ++last_transaction_;
        send(last_transaction_, outstanding_[last_transaction_] = {std::move(queued_.front())});
        queued_.pop_front();
    }
    Time earliest = kNever;
    for (const auto& entry : outstanding_) earliest = std::min(earliest, entry.second.deadline);
    adapter_.manager_timer().set(earliest);
}

void SmpWindow::send(uint64_t transaction, Outstanding& outstanding) {
    const SmpRequest& request = outstanding.request;
    wire::Mad mad{};
    set(mad, smp::kBaseVersion, 1);
    set(mad, smp::kClass, UMAD_CLASS_SUBN_DIRECTED_ROUTE);
    set(mad, smp::kClassVersion, 1);
    set(mad, smp::kMethod, request.set ? UMAD_METHOD_SET : UMAD_METHOD_GET);
    set(mad, smp::kHopCount, request.path.size());
    set(mad, smp::kTransaction, transaction);
    set(mad, smp::kAttribute, request.attribute);
    set(mad, smp::kModifier, request.modifier);
    set(mad, smp::kDrSlid, Lid::permissive);
    set(mad, smp::kDrDlid, Lid::permissive);
    for (unsigned hop = 0; hop < request.path.size(); ++hop) set(mad, smp::initial_path(hop + 1), request.path[hop]);
    if (request.set) std::copy(request.set->begin(), request.set->end(), smp::data(mad).begin());

    outstanding.sent = adapter_.now();
    outstanding.deadline =
        hurried_ ? hurried_deadline(outstanding) : outstanding.sent + kFirstTimeout * (1 << outstanding.attempts);
    ++outstanding.attempts;
    ++sent_;
    adapter_.send_smp(mad);
}

void SmpWindow::on_response(ByteSpan mad) {
    const auto answered = outstanding_.extract(get(mad, smp::kTransaction));
    if (answered.empty()) return;  // a second answer to one that was repeated
    const SmpRequest& request = answered.mapped().request;
    slowest_answer_ = std::max(slowest_answer_, adapter_.now() - answered.mapped().sent);

    // A change of state that is repeated because only its response was lost is refused, but has been made.
    constexpr wire::Field kState = wire::port_info::kState;
    const bool already_made = answered.mapped().attempts > 1 && request.attribute == UMAD_SM_ATTR_PORT_INFO &&
                              request.set && get(*request.set, kState) == get(smp::data(mad), kState);
    if (const auto status = get(mad, smp::kStatus); status != 0 && !already_made) {
        note_failure(request, fmt::format("was refused with status {:#06x}", status));
    } else if (request.on_answer) {
        request.on_answer(smp::data(mad));
    }
    pump();
}

void SmpWindow::on_timeout() {
    for (auto entry = outstanding_.begin(); entry != outstanding_.end();) {
        const bool late = entry->second.deadline <= adapter_.now();
        if (late && (hurried_ || entry->second.attempts == kAttempts)) {
            lost_needed_ = lost_needed_ || entry->second.request.needed;
            note_failure(entry->second.request, "got no answer");
            entry = outstanding_.erase(entry);
            continue;
        }
        if (late) send(entry->first, entry->second);
        ++entry;
    }
    pump();
}

void SmpWindow::note_failure(const SmpRequest& request, std::string_view what) {
    failures_.push_back(fmt::format("{} of attribute {:#06x} on path 0,{} {}", request.set ? "Set" : "Get",
                                    request.attribute, fmt::join(request.path, ","), what));
}

}  // namespace fabemu
