"""Count the requests from each network. The mapper keeps a cache, so it has state."""

import ipaddress

networks = {}


def mapper(offset, line):
    address = line.partition(" ")[0]
    if address not in networks:
        networks[address] = str(ipaddress.ip_network(f"{address}/24", strict=False))
    yield networks[address], 1


def reducer(network, counts):
    yield network, sum(counts)


combiner = reducer
