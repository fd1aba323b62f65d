// Writes ERF records to a pcap file or pipe.
#pragma once

#include <memory>
#include <string>

#include "dataplane/wire/bytes.h"

struct pcap;
struct pcap_dumper;

namespace fabemu {

class PcapWriter {
public:
    /// "-" is standard output. Throws if the file cannot be created.
    explicit PcapWriter(std::string path);

    void write(ByteView erf_record);

    /// Throws std::system_error if this or any earlier write failed.
    void flush();

private:
    struct Close {
        void operator()(pcap* handle) const;
        void operator()(pcap_dumper* dumper) const;
    };

    std::string path_;
    std::unique_ptr<pcap, Close> handle_;
    std::unique_ptr<pcap_dumper, Close> dumper_;
    int error_ = 0;
};

}  // namespace fabemu
