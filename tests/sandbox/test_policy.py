"""Addresses are only classified here; nothing connects to them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra_sandbox.network.dial import find_upstream
from orchestra_sandbox.network.policy import NetworkPolicy, is_plainly_private, is_public
from orchestra_sandbox.network.request import ProxyTarget, parse_target

NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
    192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1
    ::10.0.0.1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_addresses_that_are_not_public(address):
    assert not is_public(address) and is_plainly_private(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "2606:4700::1"])
def test_addresses_that_are_public(address):
    assert is_public(address) and not is_plainly_private(address)


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(ip):
    halves = ip.packed.hex(":", 2)
    wrapped = [f"::ffff:{ip}", f"64:ff9b::{ip}", f"2002:{halves}::1"]
    assert {is_public(address) for address in wrapped} == {is_public(str(ip))}


@pytest.mark.parametrize(
    ("entry", "host", "allowed"),
    [
        (" Example.COM. ", "example.com", True),
        ("example.com", "www.example.com", False),
        ("example.com", "example.com.evil.test", False),
        ("*.example.com", "a.b.example.com", True),
        ("*.example.com", "notexample.com", False),
        ("example.com:443", "example.com", True),
        ("example.com:80", "example.com", False),
        ("[::1]:443", "::1", True),
    ],
)
def test_entries(entry, host, allowed):
    assert NetworkPolicy(hosts=[entry]).allows(host, 443) is allowed
    assert NetworkPolicy(private=[entry]).allows_private(host, 443) is allowed
    assert not NetworkPolicy(all_public=True, hosts=[entry]).allows_private(host, 443)


@pytest.mark.parametrize(
    ("method", "target", "parsed"),
    [
        (b"CONNECT", b"Example.com.:443", ProxyTarget("example.com", 443, None)),
        (b"CONNECT", b"[::1]:8443", ProxyTarget("::1", 8443, None)),
        (b"GET", b"http://example.com", ProxyTarget("example.com", 80, "/")),
        (b"GET", b"http://allowed.test@other.test:81/a?b=c", ProxyTarget("other.test", 81, "/a?b=c")),
    ],
)
def test_targets(method, target, parsed):
    assert parse_target(method, target) == parsed


@pytest.mark.parametrize(
    "line", ["CONNECT a", "CONNECT a:0", "CONNECT a:99999", "GET /", "GET ftp://a/", "GET http://`a`/"]
)
def test_malformed_targets(line):
    with pytest.raises(ValueError):
        parse_target(*line.encode().split())


@pytest.mark.parametrize(
    ("host", "proxied"), [("a.test", True), ("a.corp.test", False), ("10.1.1.1", False), ("11.1.1.1", True)]
)
def test_no_proxy_takes_names_and_ranges(no_host_proxy, monkeypatch, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.test, 10.0.0.0/8")
    assert (find_upstream("https", host, 443) is not None) is proxied


@pytest.mark.parametrize("url", ["socks5://me:hunter2@proxy.test", "http://me:hunter2/x@proxy.test"])
def test_an_unusable_host_proxy_is_named_without_its_password(no_host_proxy, monkeypatch, url):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(OSError, match="HTTPS_PROXY") as failure:
        find_upstream("https", "a.test", 443)
    assert "hunter2" not in str(failure.value)
