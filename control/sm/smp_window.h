// Sends directed-route SMPs a few at a time, matches their responses, and repeats those that get none.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "dataplane/adapter/ib_adapter.h"

namespace fabemu {

/// The ports to leave by, from the manager's adapter on.
using DirectedPath = std::vector<PortNumber>;

struct SmpRequest {
    DirectedPath path;
    uint16_t attribute = 0;
    uint32_t modifier = 0;
    std::optional<wire::smp::Data> set;  ///< a Get without this
    std::function<void(ByteView data)> on_answer;
    bool needed = false;  ///< whether the whole sweep is worthless if this gets no answer
};

class SmpWindow final : private SmpClient {
public:
    /// `refill` is called when there is room and nothing queued, and told whether all has been answered too.
    /// It returns whether it submitted anything.
    SmpWindow(IbAdapter& adapter, std::function<bool(bool drained)> refill, std::function<void()> on_change);
    SmpWindow(const SmpWindow&) = delete;
    SmpWindow& operator=(const SmpWindow&) = delete;
    ~SmpWindow() override { adapter_.attach_manager(nullptr); }

    void submit(SmpRequest request) { queued_.push_back(std::move(request)); }
    void pump();

    /// Forgets every request, and all failures. Their answers are ignored.
    void start_afresh();

    /// The subnet has changed, so until `start_afresh` a request that is late is lost, and is not repeated.
    void hurry();

    [[nodiscard]] bool lost_a_needed_request() const { return lost_needed_; }

    /// Requests that were refused or never answered, in words.
    std::vector<std::string>& failures() { return failures_; }
    [[nodiscard]] uint64_t sent() const { return sent_; }

private:
    struct Outstanding {
        SmpRequest request;
        unsigned attempts = 0;
        Time sent{};
        Time deadline{};
    };

    void on_response(ByteSpan mad) override;
    void on_timeout() override;
    void on_subnet_change() override { on_change_(); }
    void send(uint64_t transaction, Outstanding& outstanding);
    [[nodiscard]] Time hurried_deadline(const Outstanding& outstanding) const;
    void note_failure(const SmpRequest& request, std::string_view what);

    IbAdapter& adapter_;
    std::function<bool(bool)> refill_;
    std::function<void()> on_change_;
    std::deque<SmpRequest> queued_;
    std::map<uint64_t, Outstanding> outstanding_;
    uint64_t last_transaction_ = 0;
    uint64_t sent_ = 0;
    Time slowest_answer_{};
    bool hurried_ = false;
    bool lost_needed_ = false;
    std::vector<std::string> failures_;
};

}  // namespace fabemu
