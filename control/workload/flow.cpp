// Connects a flow's queue pairs, and feeds the sender with messages.
#include "control/workload/flow.h"

#include "control/topology/input_error.h"
#include "dataplane/adapter/qp_attributes.h"

namespace fabemu {
namespace {

constexpr uint32_t kQkey = 0x0FAB;

}  // namespace

Flow::End::End(Flow& flow, Adapter& adapter, bool sends)
    : flow_(flow),
      adapter_(adapter),
      sends_(sends),
      qp_(adapter.create_queue_pair(flow.spec_.transport, domain_, *this)) {
    if (qp_ == nullptr) {
        throw InputError("flow {}: {} has no room for more than {} queue pairs", flow.spec_.name, adapter.name(),
                         Adapter::kMaxQueuePairs);
    }
    key_ = adapter.regions()
               .add({&domain_, 0, 0, kMaxMessageSize, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE})
               .value();
}

Flow::End::~End() {
    adapter_.destroy_queue_pair(qp_->number());
    adapter_.regions().remove(key_);
}

ibv_ah_attr Flow::End::address() const {
    ibv_ah_attr address{};
    address.dlid = raw(adapter_.port().settings().lid_with(flow_.spec_.path));
    address.src_path_bits = flow_.spec_.path;
    address.sl = flow_.spec_.sl;
    address.port_num = 1;
    const FlowSpec& spec = flow_.spec_;
    if (adapter_.is_ethernet())
        set_global_route(address, adapter_.gids().at(spec.gid).gid, spec.gid, spec.dscp, spec.ttl);
    return address;
}

void Flow::End::connect(const End& other, uint32_t path_mtu) {
    ibv_qp_attr attributes{};
    attributes.port_num = 1;
    attributes.qkey = kQkey;
    attributes.pkey_index = adapter_.pkeys().find(flow_.spec_.partition).value_or(0);
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    attributes.ah_attr = other.address();
    attributes.path_mtu = static_cast<ibv_mtu>(mtu_code(path_mtu));
    attributes.dest_qp_num = raw(other.qp_->number());
    attributes.timeout = flow_.spec_.timeout;
    attributes.retry_cnt = flow_.spec_.retries;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        attributes.qp_state = state;
        if (qp_->modify(attributes, required_attributes(qp_->service(), qp_->state(), state)) != 0) {
            throw std::logic_error("a flow's queue pair could not be connected");
        }
    }
}

std::optional<SendRequest> Flow::End::take_send() {
    return sends_ ? flow_.next_message() : std::nullopt;
}

std::optional<ReceiveRequest> Flow::End::take_receive() {
    if (qp_->state() == IBV_QPS_ERR) return std::nullopt;
    return ReceiveRequest{0, {{0, wire::kGrhSize + kMaxMtu, key_}}};
}

void Flow::End::complete_send(const Completion& completion, bool /*visible*/) {
    flow_.on_completion(completion);
}

Flow::Flow(FlowSpec spec, Adapter& from, Adapter& to, uint32_t path_mtu, Time zero)
    : spec_(std::move(spec)),
      started_(zero + spec_.start),
      message_size_(spec_.transport == wire::Service::ud ? path_mtu : kMaxMessageSize),
      source_(*this, from, true),
      target_(*this, to, false),
      destination_(target_.address()) {
    if (from.check_address(destination_) != 0) {
        throw InputError("flow {}: GID {} is link-local, and {} is not on the switch of {}", spec_.name, spec_.gid,
                         to.name(), from.name());
    }
    if (spec_.message && spec_.message->count > message_size_) {
        throw InputError("flow {}: a message of {} bytes is more than its transport and path allow, which is {}",
                         spec_.name, spec_.message->count, message_size_);
    }
    if (spec_.message) message_size_ = static_cast<uint32_t>(spec_.message->count);
    if (spec_.rate) source_.qp().limit_rate(*spec_.rate);
    source_.qp().hold_until(started_);
    target_.connect(source_, path_mtu);
    source_.connect(target_, path_mtu);
}

std::optional<SendRequest> Flow::next_message() {
    if (all_posted_ || status_ != Status::running) return std::nullopt;
    const uint64_t left = spec_.size ? spec_.size->count - posted_bytes_ : UINT64_MAX;
    const auto length = static_cast<uint32_t>(std::min<uint64_t>(left, message_size_));
    posted_bytes_ += length;
    all_posted_ = length == left;
    ++in_flight_;

    SendRequest request;
    request.opcode = spec_.transport == wire::Service::ud ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
    request.list = {{0, length, source_.key()}};
    request.rkey = target_.key();
    request.address = destination_;
    request.remote_qp = target_.qp().number();
    request.qkey = kQkey;
    return request;
}

void Flow::on_completion(const Completion& completion) {
    --in_flight_;
    if (status_ != Status::running) return;
    error_ = completion.status;
    if (error_ != IBV_WC_SUCCESS || (all_posted_ && in_flight_ == 0)) {
        status_ = error_ == IBV_WC_SUCCESS ? Status::done : Status::failed;
        completed_ = source_.qp().adapter().now();
    }
}

}  // namespace fabemu
