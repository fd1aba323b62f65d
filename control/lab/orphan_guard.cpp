// The guard is a child that sleeps on a pipe, whose other end the kernel closes however we end.
#include "control/lab/orphan_guard.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "control/host/system_error.h"
#include "control/lab/pipe.h"

namespace fabemu {
namespace {

[[noreturn]] void guard(const std::vector<ProcessIdentity>& programs, int leash) noexcept {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    prctl(PR_SET_NAME, "fabemu-guard");
    close_all_but({leash});  // the lab's lock and sockets must go with the lab
    read_all(leash);
    make_sure_ended(ask_to_end(programs));
    _exit(0);
}

}  // namespace

OrphanGuard::OrphanGuard(const std::vector<ProcessIdentity>& programs) {
    Pipe pipe;
    guard_ = checked(fork(), "cannot start the process that guards the apps");
    if (guard_ == 0) guard(programs, pipe.reader.get());
    leash_ = std::move(pipe.writer);
}

OrphanGuard::~OrphanGuard() {
    leash_.reset();
    TEMP_FAILURE_RETRY(waitpid(guard_, nullptr, 0));
}

}  // namespace fabemu
