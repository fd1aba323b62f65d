// The lab's one thread is the DPDK lcore: it runs the fabric, and between slices of that serves its sockets.
#include "control/lab/lab.h"

#include <boost/asio/signal_set.hpp>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "control/lab/apps.h"
#include "control/lab/control_server.h"
#include "control/lab/device_server.h"
#include "control/run/run.h"
#include "dataplane/io/dpdk.h"

namespace fabemu {
namespace {

constexpr auto kAttendInterval = 5ms;

// Picoseconds fill 64 bits after 106 days.
constexpr auto kLongestLife = std::chrono::days(100);

// For a server whose client has just finished to print its own results.
constexpr auto kBackgroundGrace = 300ms;

size_t usable_cpus() {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

/// Each open device takes half a dozen.
void allow_many_descriptors() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

class Lab final : private Surroundings {
public:
    Lab(const Scenario& scenario, LabClaim& claim, LabOptions options)
        : options_(std::move(options)),
          claim_(claim),
          dpdk_(claim.folder()),
          buffers_(dpdk_),
          run_(scenario, buffers_,
               {options_.ends, options_.capture_folder, std::chrono::system_clock::now().time_since_epoch()}),
          loop_(run_, *this),
          devices_(io_, claim.folder(), run_.fabric(), [this] { loop_.catch_up(); }),
          control_(io_, claim, run_, loop_, devices_),
          apps_(scenario) {
        await_signal();
        await_alarm();
        if (options_.owner) {
            owner_.assign(options_.owner.release());
            owner_.async_wait(Descriptor::wait_read, [this](AsioError /*error*/) { interrupted_ = true; });
        }
    }

    Lab(const Lab&) = delete;
    Lab& operator=(const Lab&) = delete;

    // Programs are told to end before their devices fail, and can still close those as they do.
    ~Lab() override {
        std::vector<ProcessIdentity> programs = apps_.running();
        for (const auto& more : {control_.programs(), devices_.programs(), programs_of_lab(claim_.folder())})
            programs.insert(programs.end(), more.begin(), more.end());
        programs = ask_to_end(programs);
        devices_.close_all();
        control_.finish();
        make_sure_ended(programs);
    }

    void serve() {
        for (const AppSpec& app : run_.scenario().apps) control_.prepare_host(app.host);
        apps_.start(claim_.name(), options_.app_output);
        allow_many_descriptors();
        if (options_.on_ready) options_.on_ready(control_.status());
        try {
            loop_.run();
        } catch (...) {
            if (!options_.ends) claim_.keep_folder();
            throw;
        }
        if (!options_.ends) flush_captures();
        apps_.reap();
        if (options_.on_result)
            options_.on_result(run_, result_of(run_, apps_.results()), interrupted_ || control_.told_to_end());
    }

    std::vector<UniqueFd> take_ending_connections() { return control_.take_ending_connections(); }

private:
    bool poll_doorbells() override { return devices_.answer_doorbells(); }

    bool poll_descriptors() override {
        const bool any = io_.poll() > 0;
        housekeeping();
        return any;
    }

    void sleep_until(WallClock::time_point wall) override {
        housekeeping();
        if (finished()) return;
        if (devices_.needs_attention()) wall = std::min(wall, next_attend_);
        if (wall - WallClock::now() > kAttendInterval) flush_captures();
        if (devices_.fall_asleep()) {
            set_alarm(std::min({wall, end_at_, too_old_at_}));
            io_.run_one();
        }
        devices_.wake_up();
    }

    bool holds_fabric() override { return control_.holds_fabric(); }
    [[nodiscard]] bool has_spare_cpu() const override { return devices_.open_devices() < cpus_; }
    bool finished() override { return interrupted_ || control_.told_to_end() || run_.ended() || apps_ended_; }

    void housekeeping() {
        control_.tend();
        const auto now = WallClock::now();
        if (now >= too_old_at_) throw std::runtime_error("the lab has ended, because its clock cannot count further");
        if (now >= next_attend_) {
            devices_.attend();
            next_attend_ = now + kAttendInterval;
        }
        if (!options_.ends || run_.scenario().apps.empty()) return;

        // With nothing in the foreground and no flow with a size, there is nothing to wait for but the duration.
        const auto& flows = run_.scenario().flows;
        const bool awaits =
            apps_.any_foreground() || std::any_of(flows.begin(), flows.end(), [](const auto& f) { return f.size; });
        const bool done =
            awaits ? !apps_.foreground_running() && run_.sized_flows_finished() : apps_.all_exited() && flows.empty();
        if (done) end_at_ = std::min(end_at_, now + kBackgroundGrace);
        apps_ended_ = done && (apps_.all_exited() || now >= end_at_);
    }

    /// So that the files can be read whenever the lab is quiet.
    void flush_captures() {
        const std::string error = run_.flush_captures();
        if (!error.empty() && !std::exchange(capture_failed_, true))
            std::fprintf(stderr, "fabemu: %s\n", error.c_str());
    }

    void await_signal() {
        signals_.async_wait([this](AsioError error, int signal) {
            if (error) return;
            if (signal == SIGCHLD) {
                apps_.reap();
            } else {
                interrupted_ = true;
            }
            await_signal();
        });
    }

    // Asio's own timers cannot be moved without waking the loop, so this one is a plain timerfd.
    void set_alarm(WallClock::time_point wall) {
        if (std::exchange(alarm_at_, wall) == wall) return;
        itimerspec when{};
        if (wall != WallClock::time_point::max()) {
            const auto seconds = std::chrono::floor<std::chrono::seconds>(wall.time_since_epoch());
            when.it_value = {seconds.count(), std::chrono::nanoseconds(wall.time_since_epoch() - seconds).count()};
        }
        timerfd_settime(alarm_.native_handle(), TFD_TIMER_ABSTIME, &when, nullptr);
    }

    void await_alarm() {
        alarm_.async_wait(Descriptor::wait_read, [this](AsioError error) {
            if (error) return;
            uint64_t expirations = 0;
            if (read(alarm_.native_handle(), &expirations, sizeof expirations) > 0)
                alarm_at_ = WallClock::time_point::max();
            await_alarm();
        });
    }

    LabOptions options_;
    LabClaim& claim_;
    DpdkEnvironment dpdk_;
    MbufPool buffers_;
    Run run_;
    PacedLoop loop_;
    asio::io_context io_{1};
    asio::signal_set signals_{io_, SIGINT, SIGTERM, SIGCHLD};
    Descriptor alarm_{io_, checked(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd")};
    Descriptor owner_{io_};
    DeviceServer devices_;
    ControlServer control_;
    Apps apps_;
    size_t cpus_ = usable_cpus();
    WallClock::time_point alarm_at_ = WallClock::time_point::max();
    WallClock::time_point end_at_ = WallClock::time_point::max();
    WallClock::time_point too_old_at_ = WallClock::now() + kLongestLife;
    WallClock::time_point next_attend_;
    bool interrupted_ = false;
    bool apps_ended_ = false;
    bool capture_failed_ = false;
};

}  // namespace

void serve_lab(const Scenario& scenario, const std::string& name, LabOptions options) {
    std::signal(SIGPIPE, SIG_IGN);
    std::vector<UniqueFd> ending;  // closed last of all, which tells `down` that the name is free again
    LabClaim claim(name);
    if (options.on_claimed) options.on_claimed(claim.folder());
    Lab lab(scenario, claim, std::move(options));
    lab.serve();
    ending = lab.take_ending_connections();
}

}  // namespace fabemu
