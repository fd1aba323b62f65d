// Paths relative to the running program.
#include "control/lab/installation.h"

namespace fabemu {
namespace {

std::filesystem::path prefix() {
    return own_program().parent_path().parent_path();
}

}  // namespace

std::filesystem::path own_program() {
    return std::filesystem::read_symlink("/proc/self/exe");
}

std::filesystem::path shipped_scenarios() {
    return prefix() / FABEMU_SHIPPED_DIR;
}

std::filesystem::path guest_program() {
    return prefix() / FABEMU_VM_DIR / "guest";
}

std::filesystem::path page_assets() {
    return prefix() / FABEMU_PAGE_DIR;
}

std::filesystem::path mpi_module() {
    return prefix() / FABEMU_PRELOAD_DIR / "libfabemu-mpi.so";
}

std::filesystem::path preload_library(const char* name) {
    std::filesystem::path library = prefix() / FABEMU_PRELOAD_DIR / name;
    if (!std::filesystem::exists(library)) {
        throw std::runtime_error(library.string() +
                                 " is missing; install fabemu with 'cmake --install', not by copying the program");
    }
    return library;
}

}  // namespace fabemu
