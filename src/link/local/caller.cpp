#include "link/local/caller.hpp"

#include "base/unix_socket.hpp"
#include "inspect/explain.hpp"
#include "link/local/link.hpp"

namespace weft::link::local {

Caller::Caller(Host& host, Owner& owner, Descriptor socket, const Descriptor& board)
    : host_(host), owner_(owner), socket_(std::move(socket)), board_(board) {}

bool Caller::hear() {
  constexpr int batch = 64;
  for (int count = 0; count < batch; ++count) {
    ManagementMessage whole;
    const Message& message = whole.head;
    const auto received = unix_socket::receive(socket_, unix_socket::writable_bytes_of(whole));
    if (!received && received.error().value == EAGAIN) return true;
    if (!received && received.error().value == EMFILE && slot_ != wire::Slot{}) {
      // A lost grant only costs speed.
      if (message.kind == Message::open) open(message, {});
      continue;
    }
    if (!received || received->size == 0) return false;
    const bool management = message.kind == Message::management;
    if (message.version != Message::current_version ||
        received->size != (management ? sizeof whole : sizeof message)) {
      inspect::explain("a peer on this host runs another version of Weft, and cannot be heard");
      return false;
    }
    if (slot_ == wire::Slot{}) {
      if (!greet(message)) return false;
    } else if (management) {
      owner_.on_management(whole);
    } else {
      act_on(message, received->descriptors);
      // One is the rule, and looking for a second would hold up the answer.
      if (message.kind == Message::doorbell && count == 0) return true;
    }
  }
  return true;
}

bool Caller::greet(const Message& hello) {
  if (hello.kind != Message::hello || hello.number < fabric::first_slot ||
      hello.number > fabric::last_slot) {
    return false;
  }
  slot_ = wire::Slot{hello.number};
  if (const Result<ucred> peer = unix_socket::credentials(socket_);
      peer && peer->uid == geteuid() && board_) {
    (void)unix_socket::send(socket_, unix_socket::bytes_of(Message{.kind = Message::welcome}),
                            std::array{board_.number()});
  }
  return true;
}

void Caller::act_on(const Message& message, std::span<const Descriptor> descriptors) {
  const auto found = channels_.find(message.ends);
  if (found == channels_.end()) {
    if (message.kind == Message::open) open(message, descriptors);
    return;
  }
  const auto [link, inbox] = found->second;
  if (message.kind == Message::doorbell) {
    link->on_doorbell(*inbox);
  } else if (message.kind == Message::close) {
    link->close(*inbox);
    channels_.erase(found);
  } else if (message.kind == Message::share && descriptors.size() == 1) {
    link->on_share(*inbox, message, descriptors[0]);
  } else if (message.kind == Message::grant && descriptors.size() == 1 &&
             !host_.settings.rings_only) {
    if (auto direct = DirectAccess::accept(socket_, message, descriptors[0]))
      link->on_granted(*inbox, std::move(*direct));
  }
}

void Caller::open(const Message& message, std::span<const Descriptor> parts) {
  const auto from = static_cast<std::uint32_t>(message.ends.from);
  Link* const link = from < wire::block_count ? owner_.link_for(message.ends.to) : nullptr;
  Result<Mapping> pages = link == nullptr ? fail(EINVAL)
                          : parts.empty() ? fail(EMFILE)
                                          : Mapping::of_shared_parts(parts, sizeof(Channel));
  try {
    if (pages) {
      const auto place = channels_.try_emplace(message.ends, Opened{link, nullptr}).first;
      place->second.inbox = link->open(
          std::make_unique<Inbox>(link->host(), message.ends, socket_, std::move(*pages)));
      if (place->second.inbox != nullptr) return;
    }
  } catch (const std::bad_alloc&) {
    // It is refused like any other that there is no room for.
  }
  channels_.erase(message.ends);
  inspect::explain("a peer on this host cannot be heard: {}",
                   errno_text(pages ? ENOMEM : pages.error().value));
  (void)unix_socket::send(
      socket_, unix_socket::bytes_of(Message{.kind = Message::refusal, .ends = message.ends}));
}

void Caller::close_channels() {
  for (; !channels_.empty(); channels_.erase(channels_.begin())) {
    const auto [link, inbox] = channels_.begin()->second;
    link->close(*inbox);
  }
}

}  // namespace weft::link::local
