# 1,296 servers with 8 XDR ports each. 144 leaves and 72 spines of 144 ports carry all 10,368 in two tiers.
version: 1
topology: rail:servers=1296,rails=8,radix=144
link: {rate: XDR}
nvlink: {kind: switch, rate: 7200Gbps}
ib: {managers: [h0, h1295]}
