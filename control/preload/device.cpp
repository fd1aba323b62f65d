// Carries commands to the lab, and stands in for it when it has died.
#include "control/preload/device.h"

#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <new>

#include "control/preload/hook.h"
#include "control/preload/identity.h"
#include "control/preload/last_flush.h"

namespace fabemu::preload {
namespace {

// Untouched pages of the table cost nothing.
constexpr unsigned kMaxDescriptor = 1U << 20;
std::array<std::atomic<Device*>, kMaxDescriptor> devices;
std::atomic<unsigned> descriptors_end{0};

// A child of vfork shares the table but not the descriptors, and must leave the table alone.
std::atomic<pid_t> table_owner{0};
pthread_once_t fork_handler_once = PTHREAD_ONCE_INIT;

constexpr int kFlushIntervalMs = 5;
constexpr int kGraceMs = 3000;

void enter(int fd, Device* device) {
    devices[fd].store(device);
    for (unsigned end = descriptors_end.load();
         end <= static_cast<unsigned>(fd) && !descriptors_end.compare_exchange_weak(end, fd + 1);) {
    }
}

UniqueFd open_own(const char* path, int flags) {
    return UniqueFd(static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC)));
}

/// Out of the way of programs that take small numbers for granted.
UniqueFd moved_up(UniqueFd fd) {
    constexpr int kHigh = 256;
    UniqueFd high(static_cast<int>(syscall(SYS_fcntl, fd.get(), F_DUPFD_CLOEXEC, kHigh)));
    return high ? std::move(high) : std::move(fd);
}

void say(const char* text) {
    (void)!syscall(SYS_write, STDERR_FILENO, text, std::strlen(text));
}

template <class T>
bool read_at(std::span<const uint8_t> bytes, size_t offset, T& value) {
    if (bytes.size() < offset + sizeof value) return false;
    std::memcpy(&value, &bytes[offset], sizeof value);
    return true;
}

constexpr size_t kBody = sizeof(ib_uverbs_cmd_hdr);
constexpr size_t kExtendedBody = kBody + sizeof(ib_uverbs_ex_cmd_hdr);

/// The descriptor that a command names, which means nothing to the lab as a number. Negative if there is none.
int descriptor_in(uint32_t code, std::span<const uint8_t> command) {
    int fd = -1;
    if (code == IB_USER_VERBS_CMD_CREATE_CQ) read_at(command, kBody + offsetof(ib_uverbs_create_cq, comp_channel), fd);
    if (code == (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ)) {
        read_at(command, kExtendedBody + offsetof(ib_uverbs_ex_create_cq, comp_channel), fd);
    }
    return fd;
}

}  // namespace

Device* Device::of(int fd) {
    return static_cast<unsigned>(fd) < descriptors_end.load(std::memory_order_relaxed) ? devices[fd].load() : nullptr;
}

int Device::open(int index, int flags) {
    pthread_once(&fork_handler_once, [] {
        table_owner = getpid();
        pthread_atfork(nullptr, nullptr, after_fork_in_child);
    });
    void* memory = std::malloc(sizeof(Device));
    if (memory == nullptr) return fail(ENOMEM);
    auto* device = new (memory) Device;
    device->index_ = index;

    int error = device->attach();
    UniqueFd fd;
    if (error == 0) {
        const int duplicate = (flags & O_CLOEXEC) != 0 ? F_DUPFD_CLOEXEC : F_DUPFD;
        fd.reset(static_cast<int>(syscall(SYS_fcntl, device->file_.get(), duplicate, 0)));
        if (static_cast<unsigned>(fd.get()) >= kMaxDescriptor) error = EMFILE;
    }
    if (error != 0) {
        device->release();
        return fail(error);
    }
    enter(fd.get(), device);
    return fd.release();
}

int Device::attach() {
    socket_ = moved_up(abi::SocketPath(identity()->lab_folder.data(), abi::kDeviceSocket).connect(SOCK_SEQPACKET));
    if (!socket_) return ENODEV;

    // The lab reaches our memory by our process id, which Yama must allow, or else through the mem file.
    ucred lab{};
    socklen_t size = sizeof lab;
    if (getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &lab, &size) == 0) prctl(PR_SET_PTRACER, lab.pid);
    const UniqueFd maps = open_own("/proc/self/maps", O_RDONLY);
    const UniqueFd mem = open_own("/proc/self/mem", O_RDWR);
    if (!maps) return errno;

    const abi::OpenRequest request{abi::kVersion, static_cast<uint32_t>(index_), identity()->host};
    const std::array<int, 2> files{maps.get(), mem.get()};
    abi::Message<abi::ReplyHeader> reply;
    if (!abi::send_message(socket_.get(), abi::RequestKind::open,
                           {reinterpret_cast<const uint8_t*>(&request), sizeof request},
                           std::span(files).first(mem ? 2 : 1), 0) ||
        !abi::receive_message(socket_.get(), reply, 0)) {
        return ENODEV;
    }
    if (reply.header.error != 0) return reply.header.error;
    file_ = moved_up(std::move(reply.descriptors[0]));
    if (!file_) return EMFILE;
    void* page = mmap(nullptr, sizeof *page_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    if (page == MAP_FAILED) return errno;
    page_ = static_cast<abi::ControlPage*>(page);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals are not for the watcher
    const auto run = [](void* self) -> void* {
        static_cast<Device*>(self)->watch();
        return nullptr;
    };
    const int error = pthread_create(&watcher_, nullptr, run, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) watcher_ = {};
    return error;
}

void Device::duplicated(int original, int copy) {
    if (copy < 0 || copy == original) return;
    closing(copy, copy);
    Device* device = of(original);
    if (device == nullptr || static_cast<unsigned>(copy) >= kMaxDescriptor || getpid() != table_owner) return;
    ++device->references_;
    enter(copy, device);
}

void Device::closing(unsigned first, unsigned last) {
    for (unsigned fd = first; fd <= last && fd < descriptors_end.load(std::memory_order_relaxed); ++fd) {
        if (devices[fd].load() == nullptr || getpid() != table_owner) continue;
        if (Device* device = devices[fd].exchange(nullptr); device != nullptr && --device->references_ == 0)
            device->release();
    }
}

// The watcher ends when the lab has closed its end, so no DMA reaches the program after close(2) has returned.
void Device::release() {
    const int error = errno;
    closing_ = true;
    if (watcher_ != pthread_t{} && !inherited_) {
        shutdown(socket_.get(), SHUT_WR);
        pthread_join(watcher_, nullptr);
    }
    if (page_ != nullptr) munmap(page_, sizeof *page_);
    this->~Device();
    std::free(this);
    errno = error;
}

// Like the kernel, we take no commands from a child. Without the connection it cannot keep its parent's queue pairs
// alive either.
void Device::after_fork_in_child() {
    table_owner = getpid();
    for (unsigned fd = 0; fd < descriptors_end.load(); ++fd) {
        if (Device* device = devices[fd].load()) {
            device->inherited_ = true;
            device->socket_.reset();
            device->file_.reset();
        }
    }
}

ssize_t Device::write(const void* command, size_t size) {
    const int error = execute({static_cast<const uint8_t*>(command), size});
    return error != 0 ? fail(error) : static_cast<ssize_t>(size);
}

int Device::execute(std::span<const uint8_t> command) {
    if (inherited_) return EACCES;
    if (lab_gone_.load(std::memory_order_relaxed)) return EIO;
    ib_uverbs_cmd_hdr header{};
    if (!read_at(command, 0, header) || command.size() > abi::kMaxBody) return EINVAL;
    if (ib_uverbs_post_send post{};
        header.command == IB_USER_VERBS_CMD_POST_SEND && read_at(command, kBody, post) && post.wr_count == 0) {
        return ring_doorbell(post.qp_handle);
    }

    const int passed = descriptor_in(header.command, command);
    abi::Message<abi::ReplyHeader> reply;
    pthread_mutex_lock(&mutex_);
    const bool answered =
        abi::send_message(socket_.get(), abi::RequestKind::command, command, {&passed, passed >= 0 ? 1U : 0U}, 0) &&
        abi::receive_message(socket_.get(), reply, 0);
    pthread_mutex_unlock(&mutex_);
    if (!answered) return errno == EBADF ? EBADF : EIO;
    if (reply.header.error != 0 || reply.size == 0) return reply.header.error;

    if (header.command == IB_USER_VERBS_CMD_GET_CONTEXT || header.command == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL) {
        const int fd = reply.descriptors[0].release();
        if (fd < 0) return EMFILE;
        std::memcpy(reply.body.data(), &fd, sizeof fd);
    }
    // In both kinds of command the response's address comes right after the common header.
    void* response = nullptr;
    if (!read_at(command, kBody, response) || response == nullptr) return EFAULT;
    std::memcpy(response, reply.body.data(), reply.size);
    return 0;
}

int Device::ring_doorbell(uint32_t handle) {
    if (!page_->doorbells.ring(handle)) return 0;
    return abi::send_message(socket_.get(), abi::RequestKind::wake, {}, {}, MSG_DONTWAIT) || errno == EAGAIN ? 0 : EIO;
}

// A program that spins on its queues makes no call in which it could learn that the lab has died. It gets what
// hardware gives after a fatal error: every request flushed. One that waits for something else, such as a byte that a
// peer would have written, can only be ended.
void Device::watch() {
    pollfd connection{socket_.get(), POLLRDHUP, 0};
    while (poll(&connection, 1, -1) < 0) {
    }
    if (closing_ || (connection.revents & POLLNVAL) != 0) return;
    lab_gone_ = true;
    say("fabemu: the lab has gone; this program's RDMA device has failed\n");
    for (int waited = 0; !closing_; waited += waited <= kGraceMs ? kFlushIntervalMs : 0) {
        flush_all_queues(file_.get(), *page_);
        if (waited == kGraceMs) {
            say("fabemu: ending this program, which still holds the failed device\n");
            kill(getpid(), SIGTERM);
        }
        poll(nullptr, 0, kFlushIntervalMs);
    }
}

}  // namespace fabemu::preload
