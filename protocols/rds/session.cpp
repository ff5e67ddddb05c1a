#include "protocols/rds/session.hpp"

#include <algorithm>
#include <utility>

#include "protocols/copy.hpp"

namespace weft::rds {
namespace {

bool is_map(const Header& header) { return (header.flags & Header::congestion_map) != 0; }

}  // namespace

void Session::append(Port source, Port destination, Bytes payload, bool owned) {
  // A receiver answers a whole burst with one acknowledgement, so asking every time costs little.
  const Header header{.sequence = next_sequence_++,
                      .length = static_cast<std::uint32_t>(payload.size()),
                      .source = source,
                      .destination = destination,
                      .flags = Header::ack_wanted};
  waiting_.push_back({{header, {payload.begin(), payload.end()}}, owned});
}

void Session::queue(Port source, Port destination, Bytes payload) {
  append(source, destination, payload, true);
  backlog_ += cost_of(payload.size());
}

void Session::cancel(Port source) {
  const auto disown = [&](Outgoing& message) {
    if (!message.owned || message.header.source != source) return false;
    message.owned = false;
    backlog_ -= cost_of(message.payload.size());
    return true;
  };
  // A message that has begun must be finished.
  if (link_.current) disown(*link_.current);
  for (auto* const messages : {&sent_, &waiting_}) {
    std::ranges::for_each(*messages, disown);
    std::erase_if(*messages, [&](const Outgoing& each) { return each.header.source == source; });
  }
}

void Session::connect(Credits credits, bool accepted) {
  if (link_.current) finish_message(std::move(*link_.current));
  for (; !sent_.empty(); sent_.pop_back()) {
    sent_.back().header.flags |= Header::resent;
    waiting_.push_front(std::move(sent_.back()));
  }
  link_ = {.credits = credits, .may_speak = !accepted};
}

Status Session::receive(Bytes packet) {
  WEFT_TRY(header, parse_header(packet));
  link_.may_speak = true;
  link_.credits.on_receive(header.credits);
  on_ack(header.ack);
  const Bytes fragment = packet.subspan(Header::size);
  if (header.source == 0 && header.destination == 0 && fragment.empty()) return {};
  WEFT_TRY(message, link_.reassembly.add(header, fragment));
  if (!message) return {};
  if (is_map(message->header)) return peer_congestion_.assign(message->payload);
  const bool ack_wanted = (message->header.flags & Header::ack_wanted) != 0;
  WEFT_CHECK(on_message(std::move(*message)));
  link_.received = header.sequence;
  link_.ack_is_due = link_.ack_is_due || ack_wanted;
  return {};
}

void Session::on_ack(std::uint64_t ack) {
  for (; !sent_.empty() && sent_.front().header.sequence <= ack; sent_.pop_front()) {
    const Outgoing& message = sent_.front();
    progress_ = true;
    if (message.header.source == ping_port) --pongs_;
    if (!message.owned) continue;
    backlog_ -= cost_of(message.payload.size());
    ports_.release(message.header.source, cost_of(message.payload.size()));
  }
}

Status Session::on_message(Message&& message) {
  const Header header = message.header;
  // An old sequence that is not marked as resent comes from a peer that has restarted.
  if (header.sequence <= last_delivered_ && (header.flags & Header::resent) != 0) return {};
  if (header.destination != ping_port) {
    WEFT_CHECK(ports_.deliver(std::move(message)));
  } else if (header.source != ping_port && pongs_ < most_pongs &&
             !peer_congestion_.has(header.source)) {
    append(ping_port, header.source, {}, false);
    ++pongs_;
  }
  last_delivered_ = header.sequence;
  progress_ = true;
  return {};
}

bool Session::take_progress() { return std::exchange(progress_, false); }

bool Session::has_packet() const {
  return link_.may_speak && link_.credits.can_send() &&
         (link_.current || link_.map_is_due || !waiting_.empty() || link_.ack_is_due ||
          link_.credits.wants_packet());
}

void Session::choose_message() {
  link_.offset = 0;
  if (std::exchange(link_.map_is_due, false)) {
    const Bytes map = ports_.congestion().bytes();
    const Header header{.length = CongestionMap::size, .flags = Header::congestion_map};
    link_.current = Outgoing{{header, {map.begin(), map.end()}}};
  } else if (!waiting_.empty()) {
    link_.current = std::move(waiting_.front());
    waiting_.pop_front();
  }
}

void Session::finish_message(Outgoing&& message) {
  if (!is_map(message.header)) sent_.push_back(std::move(message));
  link_.current.reset();
}

Session::Packet Session::write_packet(std::span<std::byte, largest_packet> out) {
  if (!link_.current) choose_message();
  Header header;
  std::size_t length = 0;
  if (link_.current) {
    header = link_.current->header;
    const Bytes rest = Bytes(link_.current->payload).subspan(link_.offset);
    length = std::min(rest.size(), fragment_size);
    copy_payload(rest.first(length), out.subspan<Header::size>().data());
    link_.offset += length;
    if (length == rest.size()) finish_message(std::move(*link_.current));
  }
  // An acknowledgement lets the peer send more, so it must not overtake the map that tells it to
  // stop. That is what bounds the memory of a port that nobody reads.
  if (!link_.map_is_due && !(link_.current && is_map(header))) {
    link_.acknowledged = link_.received;
    link_.ack_is_due = false;
  }
  header.ack = link_.acknowledged;
  header.credits = link_.credits.on_send();
  encode(header, out.first<Header::size>());
  // Linux posts receives again only when awake, so a long message wakes it now and then.
  constexpr std::size_t wake_every = 16 * fragment_size;
  const bool solicited =
      !link_.current || link_.offset % wake_every == 0 || !link_.credits.can_send();
  return {Header::size + length, solicited};
}

}  // namespace weft::rds
