#include "protocols/ethernet/tap.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "protocols/ethernet/wire.hpp"
#include "weft/plumbing/byte_order.hpp"

namespace weft::ethernet {
namespace {

Status control(const char* call, const UniqueFd& on, unsigned long command, ifreq& request) {
  return ioctl(on.number(), command, &request) == 0 ? Status() : fail(call, errno);
}

/// 02, which marks a local individual address, and five bytes of the owner's FNV-1a hash.
sockaddr mac_for(const Address& owner) {
  std::uint64_t hash = 0xCBF2'9CE4'8422'2325;
  for (const unsigned char each : owner.to_string()) hash = (hash ^ each) * 0x100'0000'01B3;
  sockaddr mac{.sa_family = ARPHRD_ETHER};
  plumbing::Field<std::uint64_t, 0>::set(std::as_writable_bytes(std::span(mac.sa_data)),
                                         std::uint64_t{2} << 56 | (hash << 24) >> 8);
  return mac;
}

Result<UniqueFd> attach(ifreq& request) {
  UniqueFd frames(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!frames) return fail("open /dev/net/tun", errno);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  if (ioctl(frames.number(), TUNSETIFF, &request) == 0) return frames;
  return fail("TUNSETIFF", errno,
              errno == EBUSY    ? "another process has the interface"
              : errno == EINVAL ? "the name is invalid, or belongs to another kind of interface"
                                : "");
}

/// Changes only what differs, since each change takes privilege. Gives the MTU.
Result<std::uint16_t> bring_up(ifreq& request, std::optional<std::uint16_t> mtu) {
  const UniqueFd any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!any) return fail("socket", errno);
  WEFT_CHECK(control("SIOCGIFMTU", any, SIOCGIFMTU, request));
  const std::uint16_t wanted = mtu.value_or(std::min<int>(request.ifr_mtu, largest_mtu));
  if (std::exchange(request.ifr_mtu, wanted) != wanted) {
    WEFT_CHECK(control("SIOCSIFMTU", any, SIOCSIFMTU, request));
  }
  WEFT_CHECK(control("SIOCGIFFLAGS", any, SIOCGIFFLAGS, request));
  if ((request.ifr_flags & IFF_UP) == 0) {
    request.ifr_flags |= IFF_UP;
    WEFT_CHECK(control("SIOCSIFFLAGS", any, SIOCSIFFLAGS, request));
  }
  return wanted;
}

}  // namespace

Result<Tap> open_tap(const std::string& name, std::optional<std::uint16_t> mtu,
                     const Address& owner) {
  ifreq request{};
  if (name.empty() || name.size() >= IFNAMSIZ) {
    return fail("TUNSETIFF", EINVAL, "a name has 1 to 15 characters");
  }
  name.copy(request.ifr_name, name.size());
  WEFT_TRY(frames, attach(request));
  WEFT_CHECK(control("TUNGETIFF", frames, TUNGETIFF, request));
  if ((request.ifr_flags & IFF_PERSIST) == 0) {
    request.ifr_hwaddr = mac_for(owner);
    WEFT_CHECK(control("SIOCSIFHWADDR", frames, SIOCSIFHWADDR, request));
    mtu = mtu.value_or(largest_mtu);
  }
  WEFT_TRY(agreed, bring_up(request, mtu));
  return Tap{std::move(frames), request.ifr_name, agreed};
}

}  // namespace weft::ethernet
