// How the port gets its seat, keeps it right and gives it up.
#include "base/text.hpp"
#include "inspect/explain.hpp"
#include "link/udp/link.hpp"
#include "link/udp/port.hpp"
#include "link/udp/sockets.hpp"
#include "link/udp/steering.hpp"

namespace weft::link::udp {
namespace {

using namespace std::chrono_literals;

constexpr Duration turn_retry = 2ms;
constexpr int most_turn_retries = 500;
constexpr Duration shortest_review_pause = 1ms;
constexpr Duration longest_review_pause = 2s;

Failure<Port::Obstacle> obstacle_for(Errno error) {
  return fail(Port::Obstacle{"UDP port 4791 cannot be opened: " + errno_text(error.value), false,
                             error.is_shortage() ? error : Errno{EADDRINUSE}});
}

void put_in(Seating& seating, const Seating::Seat& seat) {
  std::erase_if(seating.seats,
                [&](const Seating::Seat& other) { return other.slots[0] == seat.slots[0]; });
  const auto later = [&](const Seating::Seat& other) { return other.index > seat.index; };
  seating.seats.insert(std::find_if(seating.seats.begin(), seating.seats.end(), later), seat);
}

}  // namespace

Result<void, Port::Obstacle> Port::open(Link& reader) try {
  if (is_open()) return {};
  if (mailboxes_.empty()) {
    return fail(Obstacle{text("the {} places on this host's UDP port 4791 were all taken",
                              fabric::last_slot - fabric::first_slot + 1)});
  }
  // Finding out who is in the way is slow, and a program may ask thousands of times.
  if (obstacle_ && Clock::now() < next_attempt_) return fail(*obstacle_);
  if (!receiver_) receiver_.emplace(1);
  reader.prepare_to_read();
  Result<SharedPort, Obstacle> joined = join();
  if (!joined) {
    if (joined.error().error.is_shortage()) return fail(joined.error());
    obstacle_ = joined.error();
    next_attempt_ = Clock::now() + 1s;
    return fail(*obstacle_);
  }
  shared_ = std::move(*joined);
  note_reader(reader);
  const Lock held(watching_);
  is_open_ = true;
  if (door_watch_.start(shared_.door) && own_watch_.start(shared_.socket)) return {};
  const int error = errno;
  is_open_ = false;
  door_watch_.stop();
  shared_ = {};
  return fail(Obstacle{"UDP port 4791 cannot be watched: " + errno_text(error), false, {ENOMEM}});
} catch (const std::bad_alloc&) {
  return fail(Obstacle{"there is no memory for RoCE v2's buffers", false, {ENOMEM}});
}

Result<SharedPort, Port::Obstacle> Port::join() {
  const Turn turn = Turn::await();
  Result<Seating> seating = Seating::read();
  if (!seating) return obstacle_for(seating.error());
  WEFT_TRY(socket, SharedPort::bind(*seating, turn));
  const std::uint32_t guess = seating->seats.size();
  const Result<std::uint32_t> sounded = guess == 0 ? guess : index_of(socket, guess);
  if (!sounded && sounded.error().is_shortage()) return obstacle_for(sounded.error());
  const std::uint32_t index = sounded ? *sounded : guess;

  SharedPort joined{std::move(socket)};
  if (const Status seated = joined.sit({index, slots_}, turn); !seated)
    return obstacle_for(seated.error());
  // Ours is the last socket, so these have been moved without knowing it.
  for (const Seating::Seat& other : seating->seats) {
    if (other.index >= index) call_on(other);
  }
  put_in(*seating, joined.seat);
  steer(joined.socket, *seating);
  return joined;
}

Result<std::uint32_t> Port::index_of(const Descriptor& socket, std::uint32_t guess) {
  return sound_out(socket, guess, *receiver_,
                   [this](const Receiver::Arrival& arrival) { hand_on(arrival); });
}

void Port::review_soon() {
  if (!is_open()) return;
  review_pause_ = {};
  review_.start(Duration{});
}

// A network card that merges packets for several processes causes detours that no review ends.
void Port::note_detour() {
  detoured_ = true;
  if (review_.running()) return;
  review_.start_at(std::max(host_.timers.now(), reviewed_ + review_pause_));
  review_pause_ = std::clamp(2 * review_pause_, shortest_review_pause, longest_review_pause);
}

// The progress thread must not wait for the turn.
void Port::on_review_due() {
  Result<Turn> turn = Turn::try_to_take();
  if (!turn && ++turn_retries_ < most_turn_retries) return review_.start(turn_retry);
  turn_retries_ = 0;
  reviewed_ = host_.timers.now();
  // In a shortage this comes again, but not at once.
  review_.start(longest_review_pause);
  if (!review(turn ? std::move(*turn) : Turn{}) || !door_watch_.start(shared_.door)) return;
  review_.cancel();
  keeper_.resume();
}

Status Port::review(const Turn& turn) {
  WEFT_TRY(seating, Seating::read());
  std::vector<std::pair<std::uint32_t, Descriptor>> vacant;
  for (Descriptor& socket : shared_.collect_vacant(turn)) {
    if (const Result<std::uint32_t> index = index_of(socket, 0))
      vacant.emplace_back(*index, std::move(socket));
  }
  const auto lowest = std::min_element(
      vacant.begin(), vacant.end(), [](auto& one, auto& other) { return one.first < other.first; });
  const std::uint32_t present = seating.seats.size() > 1 || !vacant.empty() ? find_own_index() : 0;
  const bool moves = lowest != vacant.end() && lowest->first < present;

  Seating::Seat seat{moves ? lowest->first : present, slots_};
  if (moves || seat != shared_.seat) {
    keeper_.dismiss();
    door_watch_.stop();
    WEFT_CHECK(shared_.sit(std::move(seat), turn));
    review_pause_ = {};
  }
  put_in(seating, shared_.seat);
  steer(shared_.socket, seating);
  if (moves) *lowest = {present, change_socket(std::move(lowest->second))};
  for (auto& [index, socket] : vacant) vacate(std::move(socket), index, seating);
  return {};
}

std::uint32_t Port::find_own_index() {
  Lock held(reading_);
  const Result<std::uint32_t> index = index_of(shared_.socket, shared_.seat.index);
  held.unlock();
  if (std::exchange(detoured_, false) && !index && index.error().value == ENODATA &&
      !std::exchange(detour_explained_, true)) {
    inspect::explain(
        "packets for this process take a slow detour through others that share UDP port 4791: the "
        "kernel ignores the filter that steers them, or loopback is down or blocks that port");
  }
  return index ? *index : shared_.seat.index;
}

// Nothing is steered to the old one any more. What it still holds comes first.
Descriptor Port::change_socket(Descriptor next) {
  if (next && reports_ip_headers_) udp::report_ip_headers(next);
  const Lock reading(reading_);
  constexpr int most_datagrams = 8192;
  for (int count = 0; count < most_datagrams && receiver_->read(shared_.socket); ++count) {
    while (!receiver_->empty()) hand_on(receiver_->next());
  }
  const Lock watching(watching_);
  own_watch_.stop();
  std::swap(shared_.socket, next);
  if (spinners_ == 0 && shared_.socket) (void)own_watch_.start(shared_.socket);
  return next;
}

void Port::close() try {
  if (!is_open()) return;
  keeper_.dismiss();
  review_.cancel();
  door_watch_.stop();
  is_open_ = false;
  SharedPort leaving{change_socket({}), std::move(shared_.door), shared_.seat};
  leaving.leave(Turn::await());
} catch (const std::bad_alloc&) {
  // The socket just closes, as if we had been killed.
}

}  // namespace weft::link::udp
