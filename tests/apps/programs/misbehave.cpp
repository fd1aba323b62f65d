// Does to its device what no honest program would, on a host with two adapters, and then says "done".
//
//   misbehave scribble     random bytes all over its rings, with doorbells
//   misbehave unmap        takes away registered memory with transfers under way
//   misbehave nonsense     random commands to the device, and random bytes to the lab's sockets
//   misbehave trespass     tries each likely key on the memory of another protection domain, and fails if one works
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <map>
#include <random>

#include "verbs_objects.h"

namespace {

constexpr size_t kSize = 1 << 20;

struct Connected {
    Connected() {
        a.connect(b.contact());
        b.connect(a.contact());
    }

    verbs::Endpoint a{0, IBV_QPT_RC, kSize};
    verbs::Endpoint b{1, IBV_QPT_RC, kSize};
};

std::vector<uint8_t> noise(size_t size) {
    static std::mt19937 random(1);
    std::vector<uint8_t> bytes(size);
    const unsigned bound = random() % 2 == 0 ? 4 : 256;
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() % bound);
    return bytes;
}

// The provider is no safer than its rings, so it is not used again: the last request brings the doorbell.
void scribble() {
    auto& pair = *new Connected;
    for (int count = 0; count < 8; ++count) verbs::check(pair.a.post(IBV_WR_RDMA_WRITE, kSize), "post_send");
    size_t found = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        uint8_t* start = nullptr;
        uint8_t* end = nullptr;
        if (line.find("fabemu-uverbs") == std::string::npos || std::sscanf(line.c_str(), "%p-%p", &start, &end) != 2)
            continue;
        ++found;
        for (int round = 0; round < 200; ++round) {
            const std::vector<uint8_t> bytes = noise(std::min<size_t>(end - start, 8192));
            std::copy(bytes.begin(), bytes.end(), start);
            usleep(50);
        }
    }
    if (found == 0) throw std::runtime_error("found no rings");
}

void unmap() {
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        for (const bool own : {true, false}) {
            Connected pair;
            const auto page =
                (reinterpret_cast<uintptr_t>((own ? pair.a : pair.b).memory.data()) + kSize / 2) / 4096 * 4096;
            verbs::check(pair.a.post(opcode, kSize), "post_send");
            void* hole = reinterpret_cast<void*>(page);  // NOLINT(performance-no-int-to-ptr)
            munmap(hole, 4096);
            verbs::check(pair.a.post(opcode, kSize), "post_send");
            (void)pair.a.wait();
            if (pair.a.wait().status == IBV_WC_SUCCESS) throw std::runtime_error("a transfer went through a hole");
            if (mmap(hole, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != hole)
                throw std::runtime_error("cannot fill the hole");
        }
    }
}

void nonsense() {
    for (const auto& [name, type] : std::map<std::string, int>{{"devices", SOCK_SEQPACKET}, {"control", SOCK_STREAM}}) {
        sockaddr_un address{AF_UNIX};
        name.copy(address.sun_path, sizeof address.sun_path - 1);
        verbs::check(chdir(std::getenv("FABEMU_LAB_DIR")), "chdir");
        for (size_t round = 0; round < 300; ++round) {
            const int fd = socket(AF_UNIX, type, 0);
            verbs::check(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? 0 : errno,
                         "connect");
            std::vector<uint8_t> bytes = noise(4 + round * 7 % 2000);
            bytes[0] = static_cast<uint8_t>(round % 10);
            bytes[1] = bytes[2] = bytes[3] = 0;
            send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
            close(fd);
        }
    }
    auto& pair = *new Connected;
    for (uint32_t round = 0; round < 3000; ++round) {
        // The response goes where the first word of the request says.
        std::array<uint64_t, 256> response{};
        struct {
            uint32_t code;
            uint16_t words;
            uint16_t response_words;
            void* response;
            std::array<uint8_t, 112> body;
        } command{round % 44, 32, 256, response.data()};
        std::copy_n(noise(command.body.size()).begin(), command.body.size(), command.body.begin());
        if (write(pair.a.context->cmd_fd, &command, sizeof command) < 0 && errno == EIO)
            throw std::runtime_error("the lab has gone");
    }
}

void trespass() {
    verbs::Endpoint other(1, IBV_QPT_RC, 64);
    for (uint32_t key = 0; key < 0x1000; key += 0x80) {
        Connected pair;
        pair.a.peer.address = other.contact().address;
        pair.a.peer.rkey = key != 0 ? key : other.region->rkey;
        verbs::check(pair.a.post(key % 0x100 == 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 64), "post_send");
        if (pair.a.wait().status != IBV_WC_REM_ACCESS_ERR) throw std::runtime_error("it was let in");
    }
}

}  // namespace

int main(int /*argc*/, char** argv) {
    try {
        const std::map<std::string, void (*)()> ways{
            {"scribble", scribble}, {"unmap", unmap}, {"nonsense", nonsense}, {"trespass", trespass}};
        ways.at(argv[1])();
        std::cout << "done" << std::endl;
        _exit(0);
    } catch (const std::exception& error) {
        std::cerr << "misbehave: " << error.what() << '\n';
        return 1;
    }
}
