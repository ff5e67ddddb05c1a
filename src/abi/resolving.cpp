#include "abi/resolving.hpp"

#include <thread>

#include "abi/verbs_handles.hpp"
#include "cm/timing.hpp"
#include "inspect/explain.hpp"

namespace weft::abi {
namespace {

/// False if `is_pending` still holds when the time is up.
template <class Condition>
bool outwait(Lock& held, Condition is_pending) {
  const Instant deadline = Clock::now() + cm::timing::neighbour_patience;
  for (Duration pause{}; is_pending();) {
    if (Clock::now() >= deadline) return false;
    pause = cm::timing::next_neighbour_pause(pause);
    held.unlock();
    std::this_thread::sleep_until(std::min(Clock::now() + pause, deadline));
    held.lock();
  }
  return true;
}

}  // namespace

Result<std::uint8_t> resolve_address_vector(const verbs::Port& port, const ibv_ah_attr& address,
                                            const char* call, Lock& held) {
  using inspect::refuse;
  adapter::Adapter& adapter = *library.session->adapter;
  if (!port.is_roce()) return address.grh.hop_limit;
  WEFT_TRY(route, port.route_for(address, call));
  if (route.destination.is_multicast()) return address.grh.hop_limit;

  const Result<adapter::KernelRoute> found = adapter.resolve(route);
  if (found && outwait(held, [&] { return awaits_neighbour(*found); })) return found->hop_limit;
  const auto refuse_because = [&](int error, const std::string& reason) {
    return refuse(error, "{}: GID {} cannot be reached from our GID {}: {}", call,
                  route.destination.to_string(), route.source.to_string(), reason);
  };
  if (found) return refuse_because(ETIMEDOUT, adapter::describe_silence(*found));
  if (route.destination.is_any()) return refuse_because(EINVAL, "dgid has not been set");
  if (route.destination.is_v4() != route.source.is_v4())
    return refuse_because(EINVAL, "both must be IPv4, or both IPv6");
  const Errno error = found.error();
  if (error.is_shortage() || !route.destination.is_v4())
    return refuse_because(error.value, errno_text(error.value));
  // Linux takes an IPv4 address without a route to be on the link, and asks there in vain.
  outwait(held, [] { return true; });
  return refuse_because(ETIMEDOUT, "there is no route");
}

// Unlike the other verbs, it gives a negative errno.
WEFT_EXPORT int ibv_resolve_eth_l2_from_gid(ibv_context* context, ibv_ah_attr* attr,
                                            std::uint8_t eth_mac[ETHERNET_LL_SIZE],
                                            std::uint16_t* vid) {
  return -errno_or_zero(locked([&](Lock& held) -> Status {
    constexpr const char* call = "ibv_resolve_eth_l2_from_gid";
    WEFT_TRY(owner, handle_of<ContextHandle>(context));
    const adapter::Adapter& adapter = *library.session->adapter;
    const verbs::Port& port = owner->context.port();
    if (!port.is_roce()) return inspect::refuse(EINVAL, "{}: the port is not RoCE", call);
    WEFT_TRY(route, port.route_for(*attr, call));
    const std::uint32_t interface = port.gids[attr->grh.sgid_index].interface_index;
    const Result<adapter::KernelRoute> found =
        route.destination.is_multicast() ? adapter::KernelRoute{.destination = {route.destination}}
                                         : adapter.resolve(route);
    if (!found || !outwait(held, [&] { return awaits_neighbour(*found); }))
      return fail(EHOSTUNREACH);
    WEFT_TRY(address, link_address_for(*found, interface));
    std::ranges::copy(address.mac, eth_mac);
    if (vid != nullptr) *vid = address.vlan;
    return {};
  }));
}

}  // namespace weft::abi
