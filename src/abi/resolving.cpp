#include "abi/resolving.hpp"

#include <thread>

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

Result<std::uint8_t> resolve_address_vector(const ibv_ah_attr& address, const char* call,
                                            Lock& held) {
  using inspect::refuse;
  adapter::Adapter& adapter = *library.session->adapter;
  if (!adapter.device().port.is_roce()) return address.grh.hop_limit;
  WEFT_TRY(route, adapter.device().port.route_for(address, call));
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

}  // namespace weft::abi
