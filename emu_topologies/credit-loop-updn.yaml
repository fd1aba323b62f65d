# credit-loop, cured. Up/down routing forbids one turn on the ring, so some flows go the long way and all of them end.
version: 1
topology: credit-loop
ib: {routing: updn}
traffic:
  - {from: h0, to: h3, size: 10MB}
  - {from: h1, to: h4, size: 10MB}
  - {from: h2, to: h5, size: 10MB}
  - {from: h3, to: h6, size: 10MB}
  - {from: h4, to: h0, size: 10MB}
  - {from: h5, to: h1, size: 10MB}
  - {from: h6, to: h2, size: 10MB}
expect:
  - findings.credit-loop == 0
  - findings.deadlock == 0
  - flows.h0-h3.status == done
  - flows.h1-h4.status == done
  - flows.h2-h5.status == done
  - flows.h3-h6.status == done
  - flows.h4-h0.status == done
  - flows.h5-h1.status == done
  - flows.h6-h2.status == done
