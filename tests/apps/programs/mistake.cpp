// Makes one mistake between the two adapters of its host, and prints how its request completes.
//
//   mistake none|lid|other-lid|gid|qpn|peer-qpn|psn|receive|short-receive|rkey|bounds|lkey|gone
#include <iostream>

#include "verbs_objects.h"

int main(int argc, char** argv) try {
    const std::string what = argc == 2 ? argv[1] : "";
    verbs::Endpoint a(0, IBV_QPT_RC, 8192);
    verbs::Endpoint b(1, IBV_QPT_RC, 8192);
    verbs::Contact of_a = a.contact();
    verbs::Contact of_b = b.contact();
    if (what == "lid") of_b.lid = 999;
    if (what == "other-lid") --of_b.lid;
    if (what == "gid") of_b.gid.raw[15] = 200;
    if (what == "qpn") of_b.qpn += 7;
    if (what == "peer-qpn") of_a.qpn += 7;
    if (what == "rkey") of_b.rkey ^= 0x5500;
    if (what == "bounds") of_b.address += 8000;
    if (what == "psn") a.first_psn = 500;
    if (what == "lkey") a.region->lkey ^= 0x5500;
    a.rnr_retry = 2;
    a.connect(of_b);
    b.connect(of_a);
    if (what == "gone") b.qp.reset();
    if (what == "short-receive") b.post_receive(100);

    verbs::check(a.post(what.ends_with("receive") ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, 1000), "post_send");
    const ibv_wc_status status = a.wait().status;
    std::cout << ibv_wc_status_str(status) << '\n';
    return status == IBV_WC_SUCCESS ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
