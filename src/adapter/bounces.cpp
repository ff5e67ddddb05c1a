#include "adapter/bounces.hpp"

#include <linux/errqueue.h>

#include <cstring>

#include "base/ip_socket.hpp"
#include "base/no_cancel.hpp"
#include "wire/packet.hpp"

namespace weft::adapter {
namespace {

/// Zero unless it came by ICMP.
Errno icmp_error_in(msghdr& header) {
  for (cmsghdr* control = CMSG_FIRSTHDR(&header); control != nullptr;
       control = CMSG_NXTHDR(&header, control)) {
    if (control->cmsg_type != (control->cmsg_level == IPPROTO_IP ? IP_RECVERR : IPV6_RECVERR))
      continue;
    sock_extended_err error{};
    std::memcpy(&error, CMSG_DATA(control), sizeof error);
    if (error.ee_origin == SO_EE_ORIGIN_ICMP || error.ee_origin == SO_EE_ORIGIN_ICMP6)
      return {static_cast<int>(error.ee_errno)};
  }
  return {};
}

/// The others, such as a redirect or a smaller MTU, are advice that the kernel takes by itself.
bool is_final(Errno error) {
  constexpr std::array errors{ECONNREFUSED, EHOSTUNREACH, ENETUNREACH, EHOSTDOWN, EACCES};
  return std::ranges::count(errors, error.value) != 0;
}

}  // namespace

// The socket takes the option of its own family. It is watched for errors alone.
Status Bounces::start() {
  ip_socket::set(socket_, IPPROTO_IP, IP_RECVERR, 1);
  ip_socket::set(socket_, IPPROTO_IPV6, IPV6_RECVERR, 1);
  return watch_.start(socket_, EPOLLERR);
}

void Bounces::clear_error() const { (void)ip_socket::get(socket_, SOL_SOCKET, SO_ERROR); }

void Bounces::read_all() {
  const NoCancel guard;
  constexpr int batch = 64;
  constexpr std::size_t bth_and_deth = wire::bth_size + 8;
  for (int count = 0; count < batch; ++count) {
    // A router may quote only the start of the packet. The rest then reads as zeros.
    std::array<std::byte, bth_and_deth + sizeof(wire::Mad)> quote{};
    alignas(cmsghdr) std::array<std::byte, 128> control{};
    sockaddr_in6 destination{};
    iovec data{quote.data(), quote.size()};
    msghdr header{&destination, sizeof destination, &data, 1, control.data(), control.size(), 0};
    // An error that found the queue full is only in the socket's state.
    if (recvmsg(socket_.number(), &header, MSG_ERRQUEUE) < 0) return clear_error();

    const Errno error = icmp_error_in(header);
    const auto address = SocketAddress::from(static_cast<sockaddr*>(header.msg_name));
    const auto message = wire::parse_mad(std::span(quote).subspan(bth_and_deth));
    if (is_final(error) && address && message) hearer_({address->ip, *message, error});
  }
}

}  // namespace weft::adapter
