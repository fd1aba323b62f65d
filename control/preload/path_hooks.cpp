// Hooks on calls that take a path. Those that open files inside libc, such as fopen and glob, need their own.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "control/preload/cm_device.h"
#include "control/preload/device.h"
#include "control/preload/hook.h"
#include "control/preload/mad_device.h"
#include "control/preload/redirect.h"

using namespace fabemu::preload;

namespace {

template <class Open>
int open_path(const char* path, int flags, Open open) {
    if ((flags & O_PATH) != 0) return with_path(path, open);
    if (is_rdma_cm(path)) return CmDevice::open(flags);
    if (const int index = device_index(path, "uverbs"); index >= 0) return Device::open(index, flags);
    if (const int index = device_index(path, "umad"); index >= 0) return MadDevice::open_umad(index, flags);
    if (const int index = device_index(path, "issm"); index >= 0) return MadDevice::open_issm(index, flags);
    refresh_if_counter(path);
    return with_path(path, open);
}

bool takes_mode(int flags) {
    return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
}

template <class Resolve>
char* resolve_path(const char* path, Resolve resolve) {
    char* resolved = with_path(path, resolve);
    if (resolved != nullptr && is_redirected(path)) undo_redirect(resolved);
    return resolved;
}

/// glob's own callbacks let it walk the tree through our hooks, and give back the paths that were asked for.
template <class Glob, class Entry, class Stat>
int with_our_calls(const char* pattern, int flags, Glob* found, Entry* (*read)(DIR*), int (*stat)(const char*, Stat*),
                   int (*lstat)(const char*, Stat*)) {
    if (!is_redirected(pattern) || (flags & GLOB_ALTDIRFUNC) != 0) return flags;
    found->gl_opendir = [](const char* path) -> void* { return opendir(path); };
    found->gl_closedir = [](void* folder) { closedir(static_cast<DIR*>(folder)); };
    found->gl_readdir = reinterpret_cast<Entry* (*)(void*)>(read);
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    return flags | GLOB_ALTDIRFUNC;
}

}  // namespace

// Each macro takes the hook's parameters and the arguments to pass on, in which `to` stands for the new path.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FABEMU_CALL(name, arguments) [&](const char* to) { return FABEMU_NEXT(name) arguments; }

#define FABEMU_PATH_HOOK(result, name, parameters, arguments) \
    FABEMU_HOOK result name parameters {                      \
        return with_path(path, FABEMU_CALL(name, arguments)); \
    }

#define FABEMU_OPEN_HOOK(name, parameters, arguments)                     \
    FABEMU_HOOK int name parameters {                                     \
        va_list rest;                                                     \
        va_start(rest, flags);                                            \
        const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                                     \
        return open_path(path, flags, FABEMU_CALL(name, arguments));      \
    }

#define FABEMU_FORTIFIED_OPEN_HOOK(name, parameters, arguments)      \
    FABEMU_HOOK int name parameters {                                \
        return open_path(path, flags, FABEMU_CALL(name, arguments)); \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FABEMU_OPEN_HOOK(open, (const char* path, int flags, ...), (to, flags, mode))
FABEMU_OPEN_HOOK(open64, (const char* path, int flags, ...), (to, flags, mode))
FABEMU_OPEN_HOOK(openat, (int at, const char* path, int flags, ...), (at, to, flags, mode))
FABEMU_OPEN_HOOK(openat64, (int at, const char* path, int flags, ...), (at, to, flags, mode))
FABEMU_FORTIFIED_OPEN_HOOK(__open_2, (const char* path, int flags), (to, flags))
FABEMU_FORTIFIED_OPEN_HOOK(__open64_2, (const char* path, int flags), (to, flags))
FABEMU_FORTIFIED_OPEN_HOOK(__openat_2, (int at, const char* path, int flags), (at, to, flags))
FABEMU_FORTIFIED_OPEN_HOOK(__openat64_2, (int at, const char* path, int flags), (at, to, flags))

FABEMU_PATH_HOOK(int, mkdir, (const char* path, mode_t mode) noexcept, (to, mode))
FABEMU_PATH_HOOK(int, unlink, (const char* path) noexcept, (to))
FABEMU_PATH_HOOK(int, remove, (const char* path) noexcept, (to))
FABEMU_PATH_HOOK(DIR*, opendir, (const char* path), (to))
FABEMU_PATH_HOOK(int, scandir, (const char* path, dirent*** list, int (*keep)(const dirent*),
                                int (*order)(const dirent**, const dirent**)), (to, list, keep, order))
FABEMU_PATH_HOOK(int, scandir64, (const char* path, dirent64*** list, int (*keep)(const dirent64*),
                                  int (*order)(const dirent64**, const dirent64**)), (to, list, keep, order))
FABEMU_PATH_HOOK(int, chdir, (const char* path) noexcept, (to))
FABEMU_PATH_HOOK(int, access, (const char* path, int mode) noexcept, (to, mode))
FABEMU_PATH_HOOK(int, eaccess, (const char* path, int mode) noexcept, (to, mode))
FABEMU_PATH_HOOK(int, euidaccess, (const char* path, int mode) noexcept, (to, mode))
FABEMU_PATH_HOOK(int, faccessat, (int at, const char* path, int mode, int flags) noexcept, (at, to, mode, flags))
FABEMU_PATH_HOOK(ssize_t, readlink, (const char* path, char* into, size_t size) noexcept, (to, into, size))
FABEMU_PATH_HOOK(ssize_t, readlinkat, (int at, const char* path, char* into, size_t size) noexcept,
                 (at, to, into, size))
FABEMU_PATH_HOOK(ssize_t, getxattr, (const char* path, const char* name, void* into, size_t size) noexcept,
                 (to, name, into, size))
FABEMU_PATH_HOOK(ssize_t, lgetxattr, (const char* path, const char* name, void* into, size_t size) noexcept,
                 (to, name, into, size))
// clang-format on

FABEMU_HOOK FILE* fopen(const char* path, const char* mode) {
    refresh_if_counter(path);
    return with_path(path, FABEMU_CALL(fopen, (to, mode)));
}

FABEMU_HOOK FILE* fopen64(const char* path, const char* mode) {
    refresh_if_counter(path);
    return with_path(path, FABEMU_CALL(fopen64, (to, mode)));
}

FABEMU_HOOK int rename(const char* path, const char* target) noexcept {
    return with_path(path, [&](const char* from) { return with_path(target, FABEMU_CALL(rename, (from, to))); });
}

FABEMU_HOOK char* realpath(const char* path, char* into) noexcept {
    return resolve_path(path, FABEMU_CALL(realpath, (to, into)));
}

FABEMU_HOOK char* __realpath_chk(const char* path, char* into, size_t size) noexcept {
    return resolve_path(path, FABEMU_CALL(__realpath_chk, (to, into, size)));
}

FABEMU_HOOK int glob(const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found) noexcept {
    return FABEMU_NEXT(glob)(pattern, with_our_calls(pattern, flags, found, readdir, stat, lstat), on_error, found);
}

FABEMU_HOOK int glob64(const char* pattern, int flags, int (*on_error)(const char*, int), glob64_t* found) noexcept {
    return FABEMU_NEXT(glob64)(pattern, with_our_calls(pattern, flags, found, readdir64, stat64, lstat64), on_error,
                               found);
}
