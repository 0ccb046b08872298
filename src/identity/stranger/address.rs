//! Which addresses a stranger may have this server call.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

const fn v4(a: u8, b: u8, c: u8, length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), length)
}

const fn v6(a: u16, b: u16, length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), length)
}

/// The special-purpose blocks of RFC 6890 and its updates, with multicast and the reserved rest.
const SPECIAL_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),
    v4(10, 0, 0, 8),
    v4(100, 64, 0, 10),
    v4(127, 0, 0, 8),
    v4(169, 254, 0, 16),
    v4(172, 16, 0, 12),
    v4(192, 0, 0, 24),
    v4(192, 0, 2, 24),
    v4(192, 88, 99, 24),
    v4(192, 168, 0, 16),
    v4(198, 18, 0, 15),
    v4(198, 51, 100, 24),
    v4(203, 0, 113, 24),
    v4(224, 0, 0, 3),
];

/// Azure serves each machine's own settings from this address, which is in a public block.
const AZURE_HOST: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Within the global block: protocol assignments such as Teredo, 6to4, and documentation.
const SPECIAL_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),
    v6(0x2001, 0xdb8, 32),
    v6(0x2002, 0, 16),
    v6(0x3fff, 0, 20),
];
/// On an IPv6-only network, these stand for the IPv4 address in their last 32 bits (RFC 6052).
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// Whether `address` is on the public internet, or is loopback where that is allowed.
pub fn may_call(address: IpAddr, allow_loopback: bool) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() => allow_loopback,
        IpAddr::V4(address) => is_public(address),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            is_public(Ipv4Addr::new(a, b, c, d))
        }
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !SPECIAL_V6.iter().any(|net| net.contains(&address))
        }
    }
}

fn is_public(address: Ipv4Addr) -> bool {
    address != AZURE_HOST && !SPECIAL_V4.iter().any(|net| net.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::may_call;

    /// Whether each may be called by a public server, and by one on loopback.
    fn assert_all(addresses: &str, expected: [bool; 2]) {
        for text in addresses.split_whitespace() {
            let address = text.parse().unwrap();
            let answers = [false, true].map(|loopback| may_call(address, loopback));
            assert_eq!(answers, expected, "{text}");
        }
    }

    #[test]
    fn special_addresses_are_never_called() {
        let addresses = "
            0.0.0.0 0.255.255.255 10.0.0.1 100.64.0.0 100.127.255.255 168.63.129.16 169.254.0.0
            169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1
            198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
            :: fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 100::1 5f00::1 2001::1 2001:db8::1 3fff::1";
        assert_all(addresses, [false, false]);
    }

    #[test]
    fn an_internal_address_is_not_hidden_by_wrapping_it_in_ipv6() {
        let addresses = "::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1
            64:ff9b::127.0.0.1 64:ff9b:1::10.0.0.1 2002:a00:1::";
        assert_all(addresses, [false, false]);
    }

    #[test]
    fn loopback_is_called_only_from_loopback() {
        assert_all("127.0.0.1 127.255.0.1 ::1 ::ffff:127.0.0.1", [false, true]);
    }

    #[test]
    fn the_neighbours_of_special_blocks_are_public() {
        let addresses = "
            1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 169.253.255.255
            169.255.0.0 172.15.255.255 172.32.0.0 192.169.0.0 198.20.0.0 223.255.255.255
            2001:200:: 2003:: 2a00::1 ::ffff:11.0.0.0 64:ff9b::11.0.0.0";
        assert_all(addresses, [true, true]);
    }
}
