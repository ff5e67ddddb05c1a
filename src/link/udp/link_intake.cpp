// The way in: who reads the socket, and whose each packet is.
#include "link/udp/link.hpp"

namespace weft::link::udp {
namespace {

// About a millisecond of polling. After that, pollers leave the socket to the progress thread.
constexpr std::uint32_t empty_reads_until_cold = 4096;
// Most packets of a large message complete nothing, so they count for less against a budget.
constexpr std::size_t partial_packets_per_unit = 16;
// More than a socket holds.
constexpr std::size_t most_packets = 8192;

}  // namespace

void Link::announce(Attention attention) {
  attention_ = attention;
  outlet_.flush();
  adjust();
}

void Link::set_hot(bool hot) {
  empty_reads_ = 0;
  if (std::exchange(hot_, hot) != hot) adjust();
}

void Link::adjust() {
  outlet_.allow_holding(hot_ && attention_ == Attention::polling);
  const bool spins = hot_ && receiver_ && attention_ != Attention::asleep;
  if (spins_ == spins) return;
  spins_ = spins;
  if (!port_.count_spinners(spins ? 1 : -1)) {
    hot_ = true;
    host_.on_backlog();
  }
}

void Link::summon() {
  summoned_ = true;
  if (!spins_) host_.call();
}

std::size_t Link::look(std::size_t budget, Taker taker) {
  const std::size_t count = take_in_now(budget, taker);
  return count != 0 && std::exchange(moved_, 0) >= transport::bulk_bytes ? long_look : count;
}

std::size_t Link::take_in_now(std::size_t budget, Taker taker) {
  const bool by_thread = taker == Taker::progress_thread;
  if (by_thread && outlet_.holds_requests()) host_.neglected = true;
  // The rest of a datagram that has been read may well lead to the post that an ACK waits for.
  std::size_t count = !has_arrivals() && outlet_.holds_anything() && outlet_.resume() ? 1 : 0;
  const bool arrivals = has_arrivals() || fetch_arrivals(by_thread || budget == most_packets);
  // Only now, since fetching forgets a summons.
  if (turns_.collect()) {
    host_.agenda.run_all();
    if (by_thread) outlet_.flush();
    ++count;
  }
  if (!arrivals) {
    if (!by_thread && ++empty_reads_ == empty_reads_until_cold) set_hot(false);
    return count;
  }
  set_hot(true);
  for (std::size_t spent = 0; spent < budget * partial_packets_per_unit && has_arrivals();
       ++count) {
    const std::optional<wire::Run> run = on_arrival(next_arrival());
    const bool request = run && !wire::is_response(run->operation);
    if (by_thread && request && run->operation != wire::Operation::send) host_.neglected = true;
    spent += request && run->has(wire::Run::last) ? partial_packets_per_unit : 1;
  }
  host_.agenda.run_all();
  if (by_thread) outlet_.flush();
  // No descriptor says that these are waiting.
  if (has_arrivals()) host_.on_backlog();
  return count;
}

void Link::catch_up() {
  for (std::size_t taken = 0; port_.is_open() && taken < most_packets;) {
    const std::size_t count = take_in_now(most_packets, Taker::program);
    if (count == 0) return;
    taken += count;
  }
}

// What has been handed to us came before anything that is still in the socket.
bool Link::fetch_arrivals(bool patiently) {
  if (summoned_.load(std::memory_order_relaxed)) summoned_ = false;
  if (!has_mail_ && receiver_) {
    Lock held(port_.reading(), std::try_to_lock);
    if (!held && patiently) held.lock();
    if (held && !has_mail_ && receiver_->read(port_.socket())) {
      port_.note_reader(*this);
      shares_arrivals_ = port_.has_several_readers();
      if (!shares_arrivals_) return true;
      receiver_->look_ahead([this](const Receiver::Arrival& arrival) {
        if (Link* const owner = other_owner(arrival.packet)) owner->hand_over(arrival);
      });
      return true;
    }
  }
  if (!has_mail_) return false;
  const Lock held(mail_mutex_);
  opened_.parcels.clear();
  opened_.bytes.clear();
  std::swap(opened_, mail_);
  parcels_taken_ = 0;
  has_mail_ = false;
  return true;
}

Receiver::Arrival Link::next_arrival() {
  if (parcels_taken_ == opened_.parcels.size()) return receiver_->next();
  const Mail::Parcel& parcel = opened_.parcels[parcels_taken_++];
  return {parcel.envelope, std::span(opened_.bytes).subspan(parcel.offset, parcel.size),
          parcel.paired};
}

Link* Link::other_owner(std::span<const std::byte> packet) const {
  if (packet.size() < wire::bth_size) return nullptr;
  Link* const owner = port_.link_for(wire::destination_of(packet.data()));
  return owner != this ? owner : nullptr;
}

void Link::hand_over(const Receiver::Arrival& arrival) try {
  {
    const Lock held(mail_mutex_);
    if (mail_.parcels.size() == most_packets) return;
    const std::size_t offset = mail_.bytes.size();
    mail_.bytes.insert(mail_.bytes.end(), arrival.packet.begin(), arrival.packet.end());
    mail_.parcels.push_back({arrival.envelope, offset, arrival.packet.size(), arrival.paired});
    has_mail_ = true;
  }
  summon();
} catch (const std::bad_alloc&) {
  // It is lost, as on any network.
}

std::optional<wire::Run> Link::on_arrival(const Receiver::Arrival& arrival) {
  if (shares_arrivals_ && other_owner(arrival.packet) != nullptr) return std::nullopt;
  const Result<wire::Packet, wire::PacketError> packet = wire::parse_packet(arrival.packet);
  if (!packet || !checker_.accepts(arrival.envelope, arrival.packet)) [[unlikely]] {
    ++host_.counters.malformed;
    return std::nullopt;
  }
  const wire::Route route = route_of(arrival.envelope);
  if (!port_.is_for_an_engine(packet->run.dest_qp)) [[unlikely]] {
    port_.defer(route, arrival.packet);
    return std::nullopt;
  }
  if (arrival.paired) outlet_.note_pair(arrival.envelope.source);
  moved_ += packet->run.length;
  host_.sink->receive(packet->run, transport::Payload(packet->payload), &route);
  return packet->run;
}

}  // namespace weft::link::udp
