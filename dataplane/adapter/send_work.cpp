// What each verbs opcode is on the wire and in a completion.
#include "dataplane/adapter/send_work.h"

#include <algorithm>
#include <array>

namespace fabemu {
namespace {

using wire::Operation;

struct Verb {
    Operation operation;
    bool has_immediate;
    ibv_wc_opcode completion;
};

// By ibv_wr_opcode.
constexpr std::array<Verb, 7> kVerbs{{
    {Operation::write, false, IBV_WC_RDMA_WRITE},
    {Operation::write, true, IBV_WC_RDMA_WRITE},
    {Operation::send, false, IBV_WC_SEND},
    {Operation::send, true, IBV_WC_SEND},
    {Operation::read, false, IBV_WC_RDMA_READ},
    {Operation::compare_swap, false, IBV_WC_COMP_SWAP},
    {Operation::fetch_add, false, IBV_WC_FETCH_ADD},
}};

ibv_wc_status check(const SendWork& work, uint64_t length, const Dma& dma) {
    if (work.operation == Operation::unknown) return IBV_WC_LOC_QP_OP_ERR;
    if (work.returns_data() && !work.request.inline_data.empty()) return IBV_WC_LOC_QP_OP_ERR;
    if (length > kMaxMessageSize || (work.is_atomic() && length < sizeof(uint64_t))) return IBV_WC_LOC_LEN_ERR;
    if (!dma.permits(work.request.list, work.returns_data() ? IBV_ACCESS_LOCAL_WRITE : 0)) return IBV_WC_LOC_PROT_ERR;
    return IBV_WC_SUCCESS;
}

}  // namespace

SendWork::SendWork(SendRequest taken, const Dma& dma) : request(std::move(taken)) {
    if (request.opcode < kVerbs.size()) {
        operation = kVerbs[request.opcode].operation;
        has_immediate = kVerbs[request.opcode].has_immediate;
    }
    const uint64_t total = total_length(request.list) + request.inline_data.size();
    if (!failed()) request.error = check(*this, total, dma);
    if (!failed()) length = static_cast<uint32_t>(is_atomic() ? sizeof(uint64_t) : total);
}

std::optional<Buffer> SendWork::payload(const Dma& dma, Gather& gather, uint64_t offset, uint32_t mtu) {
    if (!request.inline_data.empty()) {
        Buffer buffer = dma.buffers.allocate();
        std::copy_n(&request.inline_data[offset], std::min<uint64_t>(mtu, length - offset), buffer.get());
        return buffer;
    }
    auto buffer = gather.next(dma, request.list, offset, mtu, 0);
    if (!buffer) request.error = IBV_WC_LOC_PROT_ERR;
    return buffer;
}

void SendWork::complete(QueuePairOwner& owner, ibv_wc_status status) const {
    const ibv_wc_opcode opcode = request.opcode < kVerbs.size() ? kVerbs[request.opcode].completion : IBV_WC_SEND;
    owner.complete_send({request.id, status, opcode, length}, request.signaled || status != IBV_WC_SUCCESS);
}

}  // namespace fabemu
