// What stream and datagram sockets share: the lock, the options and the waiting.
#pragma once

#include "rsocket/completions.hpp"
#include "rsocket/cursor.hpp"
#include "rsocket/options.hpp"

namespace weft::rs {

/// How long rclose, and exit, wait for a peer's adapter to take what has been sent.
constexpr std::chrono::seconds closing_time{5};

struct Received {
  std::size_t length = 0;
  bool truncated = false;
  std::optional<Address> source;
};

/// Hears, under the socket's lock, whenever an event that it cares for sets in or more input comes.
class Observer : Pinned {
 public:
  virtual void on_edge() = 0;

 protected:
  ~Observer() = default;
};

/// Any thread may call any public method. The protected ones need the lock.
///
/// A thread that waits takes completions itself for polling_time. It then subscribes and sleeps,
/// and whichever thread makes the socket ready wakes it. While anyone sleeps the CQ stays armed, so
/// that the service thread is such a thread.
class Socket : public std::enable_shared_from_this<Socket>, Pinned {
 public:
  template <class Kind>
  static std::shared_ptr<Kind> make(Service& service, int family) {
    auto socket = std::make_shared<Kind>(service, family);
    socket->token_ = service.enrol(socket);
    return socket;
  }
  virtual ~Socket() { service_.forget(token_); }

  int family() const { return family_; }
  bool blocking() const { return blocking_; }
  void set_blocking(bool blocking) { blocking_ = blocking; }

  virtual Status bind(const Address& address) = 0;
  virtual Status connect(const Address& address) = 0;
  virtual Result<std::size_t> send(Cursor from, int flags, const std::optional<Address>& to) = 0;
  virtual Result<Received> receive(Cursor into, int flags) = 0;
  virtual Status shutdown(bool reading, bool writing) = 0;
  /// Threads that wait on the socket get EBADF.
  virtual void close() = 0;
  virtual Result<Address> local_address() = 0;
  Result<Address> peer_address();
  Status set_option(int level, int name, std::span<const std::byte> value);
  Result<std::size_t> get_option(int level, int name, std::span<std::byte> into);

  /// Gives revents. If there are none, `sleeper` is subscribed, unless it is null.
  short poll(short events, Sleeper* sleeper);
  void unsubscribe(Sleeper& sleeper);
  /// For as long as `observer` lives. What holds already counts as an edge.
  void observe(std::weak_ptr<Observer> observer, short events);

  // For the service thread.
  void on_completion_event();
  virtual void on_cm_event(CmEvent /*event*/) {}
  virtual void on_readable() {}
  virtual void on_timer() {}
  /// The process exits. Closes the socket without waking its sleepers, which would only race the
  /// exit. True once it holds nothing of the adapter's.
  virtual bool take_leave() = 0;

 protected:
  /// Those of poll, and above them any that a subclass has for itself.
  using Events = unsigned;
  static constexpr Events readable = POLLIN | POLLRDNORM;
  static constexpr Events writable = POLLOUT | POLLWRNORM;

  Socket(Service& service, int family) : service_(service), family_(family) {}

  /// Null while there are no queues.
  virtual Completions* completions() = 0;
  /// Takes completions and does what they allow.
  virtual void progress() = 0;
  virtual Events readiness() = 0;
  /// How much there is to read or accept, in any unit.
  virtual std::size_t input() = 0;
  /// True if completions must be taken even though the program may not call again.
  virtual bool has_duties() { return false; }
  virtual Status apply_option(int level, int name, std::span<const std::byte> value) = 0;
  virtual Result<std::size_t> report_option(int level, int name, std::span<std::byte> into) = 0;

  /// Must follow every change of state: wakes those whom it concerns, and arms the CQ for the rest.
  void settle();
  Patience patience(int flags, const timeval& timeout) const;
  /// Waits for one of `events`, an error or a hang-up. A cancellation point.
  Status wait_for(Lock& held, Events events, const Patience& patience);
  /// Waits for exactly these, even on a socket that is closed.
  Status await(Lock& held, Events events, const Patience& patience);
  /// Like a kernel socket's, an error is reported once.
  Status take_error() { return returned(std::exchange(error_, 0)); }
  /// Another thread may have closed the socket since this one found it.
  Status check_open();

  Service& service_;
  Token token_{};
  PoliteMutex mutex_;
  Options options_;
  std::optional<Address> peer_;
  int error_ = 0;
  bool closed_ = false;

 private:
  struct Subscription {
    Sleeper* sleeper;
    Events events;
  };

  struct Observation {
    std::weak_ptr<Observer> observer;
    Events wanted;
    Events seen = 0;
    std::size_t input_seen = 0;
  };

  bool is_watched() { return !subscriptions_.empty() || !observations_.empty() || has_duties(); }
  void tell_observers(Events now);
  Events events() { return readiness() | (error_ != 0 ? POLLERR : 0) | (closed_ ? POLLNVAL : 0); }
  bool refresh(Events wanted);
  Status sleep(Lock& held, Events wanted, const Deadline& deadline);
  void subscribe(Sleeper& sleeper, Events wanted);

  const int family_;
  std::atomic<bool> blocking_{true};
  std::vector<Subscription> subscriptions_;
  std::vector<Observation> observations_;
};

}  // namespace weft::rs
