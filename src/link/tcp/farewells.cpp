#include "link/tcp/farewells.hpp"

#include "link/tcp/sockets.hpp"

namespace weft::link::tcp {
namespace {

constexpr std::size_t most_farewells = 1024;
constexpr std::chrono::seconds patience{10};

}  // namespace

void Farewells::add(Descriptor socket, std::vector<std::byte> last_words, First first) noexcept {
  try {
    std::list<Farewell> fresh(1);
    const auto place = fresh.begin();
    place->socket = std::move(socket);
    place->last_words = std::move(last_words);
    place->next = first;
    place->timer.emplace(reactor_.timers(), [this, place] { farewells_.erase(place); });
    place->watch.emplace(reactor_, [this, place] {
      if (!advance(*place)) farewells_.erase(place);
    });
    if (!advance(*place)) return;
    place->timer->start(patience);
    if (farewells_.size() == most_farewells) farewells_.pop_front();
    farewells_.splice(farewells_.end(), fresh);
  } catch (const std::bad_alloc&) {
    // The descriptor's owner has closed it.
  }
}

void Farewells::add_later(Descriptor socket, std::vector<std::byte> last_words) noexcept try {
  reactor_.defer([this, socket = std::make_shared<Descriptor>(std::move(socket)),
                  words = std::move(last_words)] { add(std::move(*socket), words); });
} catch (const std::bad_alloc&) {
  // The descriptor's owner has closed it.
}

bool Farewells::advance(Farewell& farewell) {
  const Descriptor& socket = farewell.socket;
  std::vector<std::byte>& words = farewell.last_words;
  if (!words.empty()) {
    const Result<std::size_t> count = send(socket, words);
    if (!count) return false;
    words.erase(words.begin(), words.begin() + *count);
  }
  const Result<std::size_t> heard = discard_input(socket);
  if (heard && *heard != 0 && farewell.next == First::peer_answers) farewell.next = First::we_close;
  if (words.empty() && farewell.next == First::we_close) {
    shutdown(socket.number(), SHUT_WR);
    farewell.next = First::peer_closes;
  }
  return heard && farewell.watch->start(socket, words.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

bool Farewells::hurry() {
  farewells_.remove_if([](Farewell& farewell) {
    return !advance(farewell) ||
           (farewell.next == First::peer_closes && farewell.last_words.empty() &&
            !has_output_under_way(farewell.socket));
  });
  return !farewells_.empty();
}

}  // namespace weft::link::tcp
