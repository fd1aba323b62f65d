// Moves one file between two hosts with one work request. The test that runs it compares the files.
//
//   transfer OPERATION FILE          the server, which listens on TCP for the details of the queue pair
//   transfer OPERATION FILE HOST     the client, which posts the request
//
// The side that has the data reads FILE, and the other writes it. With the operation "wait" both post a receive that
// nothing fills, say "waiting", and print the status with which it completes. With "lost" the client posts three
// writes that nothing answers, and prints their statuses and the microseconds until the first.
//
// "add", "swap" and "datagrams" take a count in place of FILE, and the client prints what the server has at the end:
// its word, or how many of the datagrams.
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

#include "verbs_objects.h"

namespace {

constexpr size_t kGrh = 40;
constexpr size_t kGuard = 64;
constexpr uint8_t kUntouched = 0xA5;
constexpr uint32_t kImmediate = 0x01020304;

// A quarter of a second, since the peer may be a guest or another process.
constexpr uint8_t kPatientTimeout = 16;

int tcp_connection(const char* host) {
    const addrinfo hints{host == nullptr ? AI_PASSIVE : 0, AF_INET, SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host, "18600", &hints, &found) != 0) throw std::runtime_error("unknown host");
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (host != nullptr) {
        verbs::check(connect(fd, found->ai_addr, found->ai_addrlen) == 0 ? 0 : errno, "connect");
    } else {
        const int on = 1;
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        verbs::check(bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, 1) == 0 ? 0 : errno, "listen");
        fd = accept(fd, nullptr, nullptr);
    }
    freeaddrinfo(found);
    return fd;
}

template <class Value>
Value swap_with_peer(int fd, Value value) {
    if (write(fd, &value, sizeof value) != sizeof value ||
        recv(fd, &value, sizeof value, MSG_WAITALL) != sizeof value) {
        throw std::runtime_error("the peer has gone");
    }
    return value;
}

ibv_wc require_success(const verbs::Endpoint& end) {
    const ibv_wc completion = end.wait();
    if (completion.status != IBV_WC_SUCCESS) throw std::runtime_error(ibv_wc_status_str(completion.status));
    return completion;
}

void transfer(const std::string& operation, const char* file, const char* host) {
    const std::map<std::string, ibv_wr_opcode> opcodes{
        {"send", IBV_WR_SEND},        {"send-imm", IBV_WR_SEND_WITH_IMM},
        {"write", IBV_WR_RDMA_WRITE}, {"write-imm", IBV_WR_RDMA_WRITE_WITH_IMM},
        {"read", IBV_WR_RDMA_READ},   {"ud", IBV_WR_SEND}};
    const ibv_wr_opcode opcode = opcodes.at(operation);
    const bool client = host != nullptr;
    const bool has_data = client != (operation == "read");
    const bool receives = !client && operation != "read" && operation != "write";
    const size_t offset = operation == "ud" && !client ? kGrh : 0;

    const int fd = tcp_connection(host);
    const size_t own_size = has_data ? std::filesystem::file_size(file) : 0;
    const size_t size = own_size + swap_with_peer(fd, own_size);
    verbs::Endpoint end(0, operation == "ud" ? IBV_QPT_UD : IBV_QPT_RC, offset + size + kGuard);
    std::fill(end.memory.begin(), end.memory.end(), kUntouched);
    end.timeout = kPatientTimeout;
    char* data = reinterpret_cast<char*>(&end.memory[offset]);
    if (has_data) std::ifstream(file, std::ios::binary).read(data, static_cast<std::streamsize>(size));
    end.connect(swap_with_peer(fd, end.contact()));
    if (receives) end.post_receive(end.memory.size());
    swap_with_peer(fd, true);

    if (client) {
        verbs::check(end.post(opcode, size, IBV_SEND_SIGNALED, kImmediate), "post_send");
        require_success(end);
    }
    swap_with_peer(fd, true);
    if (receives) {
        const ibv_wc completion = require_success(end);
        const bool has_immediate = (completion.wc_flags & IBV_WC_WITH_IMM) != 0 && completion.imm_data == kImmediate;
        if (completion.byte_len != offset + size || has_immediate != operation.ends_with("-imm"))
            throw std::runtime_error("wrong completion");
    }
    for (size_t i = offset + size; i < end.memory.size(); ++i) {
        if (end.memory[i] != kUntouched) throw std::runtime_error("written past the end");
    }
    if (!has_data) std::ofstream(file, std::ios::binary).write(data, static_cast<std::streamsize>(size));
    swap_with_peer(fd, true);
}

/// Each must return what the one before left, also if it was lost and sent again.
void atomics(bool adds, uint64_t count, const char* host) {
    constexpr uint64_t kStep = 7;
    const int fd = tcp_connection(host);
    verbs::Endpoint end(0, IBV_QPT_RC, sizeof(uint64_t));
    end.timeout = kPatientTimeout;
    end.connect(swap_with_peer(fd, end.contact()));
    swap_with_peer(fd, true);
    const auto word = [&] {
        uint64_t value = 0;
        std::memcpy(&value, end.memory.data(), sizeof value);
        return value;
    };
    for (uint64_t i = 0; host != nullptr && i < count; ++i) {
        ibv_sge sge = end.piece(0, sizeof(uint64_t));
        ibv_send_wr request{
            i, nullptr, &sge, 1, adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP, IBV_SEND_SIGNALED};
        request.wr.atomic = {end.peer.address, adds ? kStep : i, i + 1, end.peer.rkey};
        ibv_send_wr* bad = nullptr;
        verbs::check(ibv_post_send(end.qp.get(), &request, &bad), "post_send");
        require_success(end);
        if (word() != (adds ? i * kStep : i)) throw std::runtime_error("an atomic returned the wrong value");
    }
    swap_with_peer(fd, true);
    std::cout << swap_with_peer(fd, word()) << std::endl;
}

/// Each is filled with one byte. Empty ones follow, until the server has seen one of those.
void datagrams(uint32_t count, const char* host) {
    constexpr size_t kSize = 100;
    constexpr size_t kSlot = kGrh + kSize;
    const int fd = tcp_connection(host);
    verbs::Endpoint end(0, IBV_QPT_UD, (count + 1) * kSlot, static_cast<int>(count + 1), count + 1);
    end.connect(swap_with_peer(fd, end.contact()));
    for (uint32_t i = 0; host == nullptr && i <= count; ++i) end.post_receive(kSlot, i * kSlot);
    swap_with_peer(fd, true);
    uint32_t arrived = 0;
    if (host == nullptr) {
        for (; require_success(end).byte_len == kSlot; ++arrived) {
            const uint8_t* data = &end.memory[arrived * kSlot + kGrh];
            if (std::count(data, data + kSize, data[0]) != kSize) throw std::runtime_error("a datagram is damaged");
        }
    } else {
        pollfd answered{fd, POLLIN, 0};
        for (uint32_t i = 0; i <= count || poll(&answered, 1, 100) == 0; ++i) {
            std::fill_n(end.memory.begin(), kSize, static_cast<uint8_t>(i));
            verbs::check(end.post(IBV_WR_SEND, i < count ? kSize : 0), "post_send");
            require_success(end);
        }
    }
    std::cout << swap_with_peer(fd, arrived) << std::endl;
}

int wait_for_nothing(const char* host) {
    const int fd = tcp_connection(host);
    verbs::Endpoint end(0, IBV_QPT_RC, kGuard);
    end.connect(swap_with_peer(fd, end.contact()));
    end.post_receive(kGuard);
    std::cout << "waiting" << std::endl;
    std::cout << ibv_wc_status_str(end.wait().status) << std::endl;
    return 1;
}

int write_into_nothing(const char* host) {
    const int fd = tcp_connection(host);
    verbs::Endpoint end(0, IBV_QPT_RC, kGuard);
    end.connect(swap_with_peer(fd, end.contact()));
    const int writes = host != nullptr ? 3 : 0;
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < writes; ++i) verbs::check(end.post(IBV_WR_RDMA_WRITE, kGuard), "post_send");
    for (int i = 0; i < writes; ++i) std::cout << end.wait().status << ' ';
    std::cout << (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1) << std::endl;
    swap_with_peer(fd, true);
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        if (argc < 3) throw std::runtime_error("usage: transfer OPERATION FILE [HOST]");
        if (std::string(argv[1]) == "wait") return wait_for_nothing(argv[3]);
        if (std::string(argv[1]) == "lost") return write_into_nothing(argv[3]);
        if (const std::string operation = argv[1]; operation == "add" || operation == "swap") {
            atomics(operation == "add", std::stoul(argv[2]), argv[3]);
        } else if (operation == "datagrams") {
            datagrams(static_cast<uint32_t>(std::stoul(argv[2])), argv[3]);
        } else {
            transfer(operation, argv[2], argv[3]);
        }
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "transfer: " << error.what() << '\n';
        return 1;
    }
}
