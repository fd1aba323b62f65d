# pfc-deadlock, cured by loop-free routes. Up/down routing forbids one turn on the ring, so no circle of buffers can form.
version: 1
mode: roce
topology: pfc-deadlock
roce: {cc: off, routing: updn}
traffic:
  - {from: h0, to: h2, size: 10MB, timeout: 8}
  - {from: h1, to: h3, size: 10MB, timeout: 8}
  - {from: h2, to: h4, size: 10MB, timeout: 8}
  - {from: h3, to: h0, size: 10MB, timeout: 8}
  - {from: h4, to: h1, size: 10MB, timeout: 8}
  - {name: probe, from: h0, to: h1, size: 1KB, start: 50ms}
expect:
  - findings.credit-loop == 0
  - findings.deadlock == 0
  - flows.h0-h2.status == done
  - flows.h1-h3.status == done
  - flows.h2-h4.status == done
  - flows.h3-h0.status == done
  - flows.h4-h1.status == done
  - flows.probe.status == done
  - drops == 0
