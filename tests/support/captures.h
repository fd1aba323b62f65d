// The records of a pcap file.
#pragma once

#include <pcap/pcap.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace fabemu::test {

using Octets = std::vector<uint8_t>;

inline std::vector<Octets> read_capture(const std::string& path) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    const std::unique_ptr<pcap_t, decltype(&pcap_close)> file(pcap_open_offline(path.c_str(), error.data()),
                                                              pcap_close);
    if (!file) throw std::runtime_error(error.data());
    std::vector<Octets> records;
    pcap_pkthdr header{};
    while (const uint8_t* data = pcap_next(file.get(), &header)) records.emplace_back(data, data + header.caplen);
    return records;
}

}  // namespace fabemu::test
