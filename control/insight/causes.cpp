// The words for each reason. Where one reason can have several causes, the other end's settings decide.
#include "control/insight/causes.h"

#include <fmt/format.h>

#include "control/insight/dead_links.h"
#include "control/topology/quantity.h"

namespace fabemu {
namespace {

using Kind = Finding::Kind;

// A receiver that is late once or twice is at work.
constexpr uint64_t kLateReceives = 8;

/// Management and multicast often find nobody, and that is no trouble.
bool may_be_routine(const Incident& incident) {
    const Qpn number = incident.headers.bth.destination;
    switch (incident.reason) {
        case Drop::no_route:
        case Drop::route_reflects:
        case Drop::not_routable:
        case Drop::ttl_expired: return number == Qpn::multicast;
        case Drop::no_agent:
        case Drop::no_queue_pair:
        case Drop::queue_pair_not_ready:
        case Drop::wrong_lid:
        case Drop::wrong_gid: return number == Qpn::multicast || number == Qpn::general_services;
        default: return false;
    }
}

class Interpreter {
public:
    Interpreter(const Incident& incident, const Port& port, const Directory& directory, Connections& connections)
        : incident_(incident),
          headers_(incident.headers),
          port_(port),
          directory_(directory),
          connections_(connections),
          is_ethernet_(directory.fabric().is_ethernet()),
          qp_(fmt::format("QP {:#x} of {}", raw(headers_.bth.destination), port.node().name())) {}

    [[nodiscard]] std::optional<Cause> interpret() const {
        if (headers_.info().operation == wire::Operation::notification) return std::nullopt;
        if (incident_.what != Mishap::dropped) return of_transport();
        if (may_be_routine(incident_)) return std::nullopt;
        return of_drop();
    }

private:
    [[nodiscard]] Cause here(Kind kind, std::string what, std::string remedy, bool needs_symptom = false) const {
        return {kind, &port_, std::move(what), std::move(remedy), needs_symptom, place()};
    }

    /// A switch counts these at the port that the packet came by, whose way out is not the place of the trouble.
    [[nodiscard]] std::string place() const {
        if (!port_.node().is_switch()) return "";
        switch (incident_.reason) {
            case Drop::no_route:
            case Drop::route_reflects:
            case Drop::not_routable:
            case Drop::ttl_expired: return port_.node().name();
            case Drop::bad_crc:
            case Drop::wrong_pkey:
            case Drop::buffer_overrun:
            case Drop::headroom_overflow:
                return fmt::format("{} from {}", port_name(port_), port_.peer()->node().name());
            default: return "";
        }
    }

    [[nodiscard]] std::string dropped(const std::string& why) const {
        return fmt::format("{} dropped packets {}", port_.node().name(), why);
    }

    [[nodiscard]] Cause missing_receive(bool needs_symptom) const {
        return here(
            Kind::no_receive, fmt::format("{} had no receive posted when a message came", qp_),
            "Post receives before the sender starts, and post each again as it completes. On RC, an rnr_retry of "
            "7 waits for ever.",
            needs_symptom);
    }

    [[nodiscard]] std::optional<Cause> of_transport() const {
        const uint32_t own = incident_.own;
        switch (incident_.what) {
            case Mishap::no_receive: return missing_receive(incident_.count < kLateReceives);
            case Mishap::unknown_key:
                return here(
                    Kind::bad_key,
                    fmt::format("{} refused the key {:#x}, which no region of its protection domain has", qp_, own),
                    "Use the rkey that the peer got from ibv_reg_mr, in host byte order, and keep that region "
                    "registered.");
            case Mishap::beyond_key:
                return here(
                    Kind::bad_key,
                    fmt::format(
                        "{} refused the key {:#x}, whose region lacks the right or does not cover the bytes at {:#x}",
                        qp_, own, headers_.reth.address),
                    "Register the region with the IBV_ACCESS_REMOTE_ flag that the request needs, and keep within its "
                    "bounds.");
            case Mishap::no_access:
                return here(Kind::bad_key,
                            fmt::format("{} refused a request, because its qp_access_flags lack {:#x}", qp_, own),
                            "Set the IBV_ACCESS_REMOTE_ flags on the queue pair too, as it moves to INIT.");
            case Mishap::wrong_mtu:
                return here(Kind::mtu_mismatch,
                            fmt::format("{} has a path MTU of {}, and refused a packet of {} bytes", qp_, own,
                                        incident_.payload_size),
                            "Give both queue pairs the same path_mtu: the lesser of the two ports' active_mtu.");
            case Mishap::bad_request:
                return here(Kind::bad_request,
                            fmt::format("{} refused a request with opcode {:#x} as invalid", qp_, headers_.bth.opcode),
                            "Align atomics to 8 bytes, and keep max_rd_atomic within the peer's max_dest_rd_atomic.");
            case Mishap::receive_too_short:
                return here(Kind::no_receive,
                            fmt::format("{} had a receive of only {} bytes for a longer message", qp_, own),
                            "Post longer receives. A datagram needs 40 bytes more than its payload.");
            case Mishap::receive_not_writable:
                return here(Kind::bad_key, fmt::format("{} could not write to the memory of its receive", qp_),
                            "Give the receive the lkey of a region that covers it and has IBV_ACCESS_LOCAL_WRITE.");
            case Mishap::wrong_first_psn:
                return here(Kind::wrong_psn,
                            fmt::format("{} expects PSN {:#x} first, and got {:#x}", qp_, own, headers_.bth.psn),
                            "Set each side's rq_psn to the other's sq_psn.", true);
            case Mishap::out_of_sequence:
                return here(
                    Kind::reordering,
                    fmt::format("{} got packets out of order, though none was dropped, and asked for them again", qp_),
                    "Turn on out_of_order in the adapters, or balance by flows and not by packets.",
                    incident_.count < kLateReceives);
            default: return std::nullopt;
        }
    }

    [[nodiscard]] Cause of_partition() const {
        const uint16_t pkey = headers_.bth.pkey;
        const auto own = static_cast<uint16_t>(incident_.own);
        const std::string why = port_.node().is_switch() ? "which its table for that port does not allow"
                                : partition_of(own) == 0 ? "a partition that it is not in"
                                : partition_of(own) == partition_of(pkey)
                                    ? "since both ends are limited members"
                                    : fmt::format("while the queue pair there has {:#06x}", own);
        return here(
            Kind::pkey_mismatch, dropped(fmt::format("with P_Key {:#06x}, {}", pkey, why)),
            "Pick a pkey_index that is the same partition on both hosts, and make one a full member. 'fabemu show "
            "partitions' lists them.");
    }

    [[nodiscard]] Cause wrong_address(std::string what) const {
        return is_ethernet_
                   ? here(Kind::gid_mismatch, std::move(what),
                          "Give each side the GID that the other has at its own sgid_index, of the same type on both.")
                   : here(Kind::wrong_lid, std::move(what),
                          "Set dlid to the LID that the peer's ibv_query_port gives. 'fabemu show ports' lists them.");
    }

    [[nodiscard]] std::string address_of(const Adapter& adapter) const {
        return is_ethernet_ ? gid_text(adapter.gids().back().gid) : fmt::format("LID {}", raw(adapter.lid()));
    }

    /// The packet came to an adapter, and no queue pair there would have it.
    [[nodiscard]] Cause of_stranger() const {
        const auto& adapter = static_cast<const Adapter&>(port_.node());
        const Qpn number = headers_.bth.destination;
        const bool is_reliable = wire::service_of(headers_.bth.opcode) == wire::Service::rc;
        const QpPlace meant = connections_.claimant_of(connections_.sender_of(headers_));
        if (meant.adapter != nullptr && meant.adapter != &adapter) {
            return wrong_address(dropped(
                fmt::format("that were meant for {}, which has {} and the queue pair that is connected to their sender",
                            meant.adapter->name(), address_of(*meant.adapter))));
        }
        const bool never_there = incident_.reason == Drop::no_queue_pair && incident_.own == 0;
        if (never_there || (meant.adapter != nullptr && meant.number != number)) {
            return here(Kind::wrong_qpn,
                        dropped(fmt::format(
                            "for QP {:#x}, {}", raw(number),
                            meant.adapter != nullptr && meant.number != number
                                ? fmt::format("while it is {:#x} that is connected to their sender", raw(meant.number))
                                : "which it does not have with that transport")),
                        "Set dest_qp_num to the qp_num of the peer's queue pair.");
        }
        if (const auto peer = connections_.peer_of({&adapter, number}); peer && incident_.reason == Drop::wrong_peer) {
            return wrong_address(is_ethernet_
                                     ? fmt::format("{} is connected to {}, and dropped packets from {}", qp_,
                                                   gid_text(gid_of(peer->address)), gid_text(headers_.grh->source))
                                     : fmt::format("{} is connected to LID {}, and dropped packets from LID {}", qp_,
                                                   peer->address.dlid, raw(headers_.lrh.slid)));
        }
        const char* state = incident_.reason == Drop::no_queue_pair ? "had been destroyed"
                            : incident_.own == IBV_QPS_ERR          ? "was in the error state"
                                                                    : "was not yet in RTR";
        const bool is_early = incident_.reason == Drop::queue_pair_not_ready && incident_.own != IBV_QPS_ERR;
        return here(Kind::peer_not_ready, fmt::format("{} {} when packets came for it", qp_, state),
                    is_early                                  ? "Bring the receiver to RTR before the sender posts."
                    : incident_.reason == Drop::no_queue_pair ? "See why the program there has ended."
                                                              : "See why that queue pair has failed, or was stopped.",
                    is_reliable || !is_early);
    }

    [[nodiscard]] Cause of_missing_route() const {
        const Adapter* target = directory_.at(destination_of(headers_));
        const std::string name = directory_.name_of_destination(headers_);
        if (target == nullptr) return wrong_address(dropped(fmt::format("for {}, which no adapter has", name)));
        if (const Port* down = link_that_parted(port_.node(), *target, incident_)) return dead_link_at(*down);
        return here(Kind::no_route, fmt::format("{} has no way on to {}", port_.node().name(), name),
                    "Mend that switch's table. 'fabemu show path' follows the tables.");
    }

    [[nodiscard]] Cause of_full_queue() const {
        Switch* node = switch_of(port_);
        const PortNumber way = node != nullptr ? node->way_of(headers_, port_.number()) : kNoPort;
        const Port& output = way != kNoPort ? node->port(way) : port_;
        return {Kind::lossy_class, &output,
                fmt::format("the queue of {} overflowed: DSCP {} is priority {}, which has no PFC", link_name(output),
                            headers_.grh->traffic_class >> 2, incident_.lane),
                "Give the traffic the class of a lossless priority (perftest's --tclass is 4 times the DSCP), or add "
                "this one to roce.lossless."};
    }

    [[nodiscard]] Cause of_short_headroom() const {
        const LinkSpec& link = port_.link();
        const auto in_flight =
            static_cast<uint64_t>(2 * in_microseconds(link.delay) * link.speed.rate.gbps() * 1e3 / 8);
        return here(
            Kind::short_headroom,
            dropped(fmt::format(
                "from {} on lossless priority {}, which still came after its pause and found the headroom full",
                port_.peer()->node().name(), incident_.lane)),
            fmt::format("Raise roce.headroom, or leave it to its default. This cable alone holds {} there and back.",
                        format_size(in_flight)));
    }

    [[nodiscard]] std::optional<Cause> of_drop() const {
        switch (incident_.reason) {
            case Drop::wrong_pkey:
            case Drop::outside_partition: return of_partition();
            case Drop::link_down: return dead_link_at(port_);
            case Drop::port_not_active:
                if (was_down_during(port_, incident_)) return dead_link_at(port_);
                return here(Kind::dead_link, dropped("because no subnet manager had activated it"),
                            "Start a subnet manager.");
            case Drop::no_route:
            case Drop::route_reflects: return of_missing_route();
            case Drop::no_queue_pair:
            case Drop::queue_pair_not_ready:
            case Drop::wrong_peer: return of_stranger();
            case Drop::wrong_lid:
                return wrong_address(dropped(fmt::format("for LID {}, which is not its own", raw(headers_.lrh.dlid))));
            case Drop::wrong_gid:
                return here(
                    Kind::gid_mismatch,
                    dropped(fmt::format("for {}, which is not in its GID table with that type",
                                        gid_text(headers_.grh->destination))),
                    "Use a GID that 'ibv_devinfo -v' lists on the peer, and the same type of GID on both sides.");
            case Drop::not_routable:
                return here(Kind::gid_mismatch, dropped("with a link-local or RoCEv1 GID, which no router passes on"),
                            "Use the index of a RoCEv2 GID with an IPv4 or global address.");
            case Drop::wrong_qkey:
                return here(Kind::qkey_mismatch,
                            fmt::format("{} has Q_Key {:#x}, and dropped datagrams with {:#x}", qp_, incident_.own,
                                        headers_.deth.qkey),
                            "Send with the receiver's Q_Key.");
            case Drop::no_receive: return missing_receive(false);
            case Drop::mtu_exceeded:
                return here(
                    Kind::mtu_mismatch,
                    dropped(fmt::format("of {} bytes, which are too large for the link{}", incident_.payload_size,
                                        incident_.payload_size > port_.settings().mtu
                                            ? fmt::format(" and its MTU of {}", port_.settings().mtu)
                                            : ", whatever MTU it reports")),
                    "Raise that link's MTU, or lower path_mtu on both queue pairs.");
            case Drop::link_loss:
            case Drop::bad_crc:
                return here(Kind::lossy_link,
                            incident_.reason == Drop::link_loss
                                ? fmt::format("the cable from {} lost packets", link_name(port_))
                                : dropped(fmt::format("from {} for their bad CRC", port_.peer()->node().name())),
                            "Replace the cable. Each loss makes the sender repeat all that came after it.");
            case Drop::ttl_expired:
                return here(
                    Kind::routing_loop,
                    dropped(fmt::format("for {}, whose TTL had run out", directory_.name_of_destination(headers_))),
                    "Raise the hop limit if it is below the path's length. Otherwise 'fabemu show path' shows the "
                    "loop.");
            case Drop::queue_full: return of_full_queue();
            case Drop::headroom_overflow: return of_short_headroom();
            case Drop::receiver_overflow:
                return here(Kind::lossy_class,
                            dropped(fmt::format("because it did not drain priority {}, and sent no pause for it",
                                                incident_.lane)),
                            "See why that host takes nothing. If its watchdog has not fired, the priority is outside "
                            "roce.lossless.");
            case Drop::pfc_watchdog:
            case Drop::hoq_lifetime:
                return here(Kind::watchdog,
                            dropped(fmt::format("that {} had held back for too long", port_.peer()->node().name())),
                            "That spares the rest of the fabric. Look for a storm or a deadlock beyond this port.");
            case Drop::broken_message:
            case Drop::refused: return std::nullopt;
            default:
                return here(Kind::other_drop,
                            dropped(fmt::format("as {} ({})", describe(incident_.reason).name,
                                                describe(incident_.reason).text)),
                            "'fabemu show counters' has the counts.");
        }
    }

    const Incident& incident_;
    const wire::Headers& headers_;
    const Port& port_;
    const Directory& directory_;
    Connections& connections_;
    bool is_ethernet_;
    std::string qp_;
};

}  // namespace

std::optional<Cause> cause_of(const Incident& incident, const Port& port, const Directory& directory,
                              Connections& connections) {
    return Interpreter(incident, port, directory, connections).interpret();
}

std::optional<Cause> local_cause_of(ibv_wc_status status, const Adapter& adapter) {
    if (status == IBV_WC_LOC_PROT_ERR) {
        return Cause{
            Kind::bad_key, &adapter.port(),
            fmt::format("{} could not reach the local memory of a request", adapter.name()),
            "Give each scatter/gather entry the lkey of a region that covers it. A READ needs IBV_ACCESS_LOCAL_WRITE."};
    }
    if (status != IBV_WC_LOC_LEN_ERR && status != IBV_WC_LOC_QP_OP_ERR && status != IBV_WC_MW_BIND_ERR)
        return std::nullopt;
    return Cause{Kind::bad_request, &adapter.port(),
                 fmt::format("{} refused a request before sending it", adapter.name()),
                 "Check its opcode and length against the transport. A datagram must fit the MTU."};
}

}  // namespace fabemu
