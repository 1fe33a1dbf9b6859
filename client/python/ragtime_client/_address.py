"""What the client needs to know of a server's address."""

import ipaddress
import re
import socket


def check_address(address: str) -> None:
    """Raises, with advice, for an address that gRPC would mistake for a host, such as a URL."""
    if url := re.match(r"(https?|grpcs?|tcp)://", address, re.IGNORECASE):
        tls = ", pass tls=True" if url[1].lower().endswith("s") else ""
        raise ValueError(
            f"the address {address!r} is a URL, but gRPC takes HOST:PORT. Leave out "
            f"{url[0]!r}{tls}, and name the server's gRPC port, which is 8001 by default"
        )
    if re.fullmatch(r":?\d*", address):
        raise ValueError(
            f"the address {address!r} names no host. Give HOST:PORT, such as 127.0.0.1:8001"
        )


def is_local(address: str) -> bool:
    """Whether the address names this machine, which a proxy on another machine could not reach.

    It may have any of gRPC's forms, such as "dns:///localhost:8001" or
    "ipv4:127.0.0.1:8001,127.0.0.1:9001".
    """
    address = address.lower()
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    without_scheme = re.sub(r"^(dns|ipv4|ipv6):", "", address)
    endpoints = without_scheme.rpartition("/")[2]  # Before the last slash is a DNS server.
    return any(_is_local_host(_host_of(endpoint)) for endpoint in endpoints.split(","))


def find_servers(address: str) -> tuple[list[str], str]:
    """Returns the IP:PORT of each server that the address lists, or that its name has now.

    It also returns the HOST:PORT that they were looked up by, which is empty for a list.
    """
    if address.startswith(("unix:", "unix-abstract:")):
        return [address], ""
    if address.startswith(("ipv4:", "ipv6:")):
        return address.partition(":")[2].split(","), ""
    name = re.sub(r"^dns:(///)?", "", address)
    if "/" in name:
        raise ValueError(
            f"a sequence cannot find its replica through the DNS server that {address!r} names"
        )
    host = _host_of(name)
    port = name.partition(host)[2].partition(":")[2] or "443"
    ips = [str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    return [f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for ip in ips], name


def _host_of(endpoint: str) -> str:
    if endpoint.startswith("["):
        return endpoint[1:].partition("]")[0]
    return endpoint if endpoint.count(":") > 1 else endpoint.partition(":")[0]


def _is_local_host(host: str) -> bool:
    if f".{host}".endswith((".localhost", ".localhost.")):
        return True
    try:
        ip = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return False
    # A server that listens on all interfaces prints 0.0.0.0 or ::, which also leads here.
    return ip.is_loopback or ip.is_unspecified
