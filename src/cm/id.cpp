#include "cm/id.hpp"

#include <cstring>

#include "cm/timing.hpp"
#include "inspect/explain.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::cm {
namespace {

using inspect::refuse;

constexpr int largest_backlog = 1024;

const char* describe(Id::Stage stage) {
  constexpr std::array names{"is not bound",
                             "is bound",
                             "is listening",
                             "is resolving an address",
                             "has its address resolved",
                             "has its route resolved",
                             "has begun to connect"};
  return names[static_cast<std::size_t>(stage)];
}

template <class T>
Result<T> option_value(const void* value, std::size_t size) {
  if (value == nullptr || size != sizeof(T)) {
    return refuse(EINVAL, "rdma_set_option: this option takes {} bytes, not {}", sizeof(T), size);
  }
  T copy{};
  std::memcpy(&copy, value, size);
  return copy;
}

}  // namespace

Id::Id(Manager& manager, Channel& channel, rdma_port_space space, ibv_qp_type type,
       std::uint32_t number)
    : manager_(manager),
      channel_(&channel),
      space_(space),
      type_(type),
      number_(number),
      hold_(manager.timers(), [this] { on_hold_over(); }),
      connection_(manager.make_connection(*this)) {}

Status Id::require(Stage stage, const char* call) const {
  if (stage_ == stage) return {};
  return refuse(EINVAL, "{} needs an id that {}, and this one {}", call, describe(stage),
                describe(stage_));
}

Status Id::set_option(int name, const void* value, std::size_t size) {
  if (name == RDMA_OPTION_ID_TOS) {
    WEFT_TRY(type_of_service, option_value<std::uint8_t>(value, size));
    options_.type_of_service = type_of_service;
  } else if (name == RDMA_OPTION_ID_ACK_TIMEOUT) {
    WEFT_TRY(timeout, option_value<std::uint8_t>(value, size));
    if (type_ != IBV_QPT_RC && type_ != IBV_QPT_XRC_SEND)
      return refuse(EINVAL, "rdma_set_option: the ACK timeout is for RC and XRC senders only");
    // Linux does not check it, and an adapter keeps five bits.
    options_.ack_timeout = timeout & 31;
    if (options_.ack_timeout != timeout) {
      inspect::explain(
          "rdma_set_option: the ACK timeout is {}, above its limit of 31; as on mlx5, it counts as "
          "{}",
          timeout, *options_.ack_timeout);
    }
  } else if (name == RDMA_OPTION_ID_REUSEADDR) {
    WEFT_TRY(reuse, option_value<int>(value, size));
    if (reuse == 0 || stage_ == Stage::listening)
      WEFT_CHECK(require(Stage::idle, "RDMA_OPTION_ID_REUSEADDR"));
    options_.reuse_address = reuse != 0;
  } else if (name == RDMA_OPTION_ID_AFONLY) {
    WEFT_TRY(only_family, option_value<int>(value, size));
    if (stage_ != Stage::bound) WEFT_CHECK(require(Stage::idle, "RDMA_OPTION_ID_AFONLY"));
    const bool before = std::exchange(options_.only_family, only_family != 0);
    if (stage_ == Stage::bound && before != options_.only_family) {
      // What the binding excludes has changed, so it is made again.
      connection_->unbind();
      stage_ = Stage::idle;
      return bind(local_);
    }
  } else {
    return refuse(ENOSYS, "rdma_set_option: option {} is unknown", name);
  }
  return {};
}

Status Id::bind(const SocketAddress& address, Purpose purpose) {
  WEFT_CHECK(require(Stage::idle, "rdma_bind_addr"));
  if (!address.ip.is_any() && !manager_.network().has_address(address.ip)) {
    // Middleware tries every address that it has heard of, so this needs no explanation.
    return fail(EADDRNOTAVAIL);
  }
  if (!address.ip.is_any()) WEFT_CHECK(manager_.network().device_for(address.ip));
  WEFT_TRY(port, connection_->bind(address, purpose));
  local_ = address;
  local_.port = port;
  stage_ = Stage::bound;
  if (has_device()) connection_->set_path(manager_.network().path_between(local_.ip, local_.ip));
  return {};
}

Status Id::listen(int backlog) {
  if (stage_ == Stage::idle) WEFT_CHECK(bind({any_address(AF_INET)}));
  WEFT_CHECK(require(Stage::bound, "rdma_listen"));
  WEFT_CHECK(connection_->listen());
  backlog_ = backlog > 0 && backlog < largest_backlog ? backlog : largest_backlog;
  stage_ = Stage::listening;
  return {};
}

Status Id::resolve_address(const std::optional<SocketAddress>& source, SocketAddress destination,
                           Duration timeout) {
  if (stage_ == Stage::idle) {
    WEFT_CHECK(
        bind(source.value_or(SocketAddress{any_address(destination.family())}), Purpose::connect));
  }
  WEFT_CHECK(require(Stage::bound, "rdma_resolve_addr"));
  if (local_.family() != destination.family()) {
    return refuse(EINVAL, "rdma_resolve_addr: {} and {} are of different families",
                  local_.to_string(), destination.to_string());
  }
  if (destination.ip.is_any())
    destination.ip = local_.ip.is_any() ? loopback_address(local_.family()) : local_.ip;

  Network& network = manager_.network();
  const auto report_error = [this](const Status& failed) {
    report({.type = RDMA_CM_EVENT_ADDR_ERROR, .status = -failed.error().value});
    return Status{};
  };
  if (const Status usable = network.check_link(destination.ip); !usable)
    return report_error(usable);
  WEFT_TRY(way, network.find_way(local_, destination));
  const IpAddress source_ip = local_.ip.is_any() ? way.source : local_.ip;
  if (const Status usable = check_device(source_ip); !usable) return report_error(usable);
  remote_ = destination;
  if (!way.awaits_neighbour()) {
    on_address_resolved(source_ip);
    return {};
  }
  query_ = std::make_unique<AddressQuery>(
      manager_.timers(), std::move(way), timeout, [this, source_ip, timeout](bool answered) {
        query_.reset();
        answered ? on_address_resolved(source_ip) : on_address_silent(timeout);
      });
  stage_ = Stage::resolving;
  return {};
}

Status Id::check_device(const IpAddress& source) const {
  const Result<std::uint8_t> index = manager_.network().device_for(source);
  if (!index) {
    return refuse(ENODEV, "rdma_resolve_addr: the route begins at {}, which no device has",
                  source.to_string());
  }
  const verbs::Port& port = manager_.device().ports[*index];
  if (port.cut) return refuse(ENETUNREACH, "rdma_resolve_addr: the port is down on {}", port.name);
  return {};
}

void Id::on_address_resolved(const IpAddress& source) {
  connection_->note_client();
  local_.ip = source;
  connection_->set_path(manager_.network().path_between(local_.ip, remote_.ip));
  stage_ = Stage::address_resolved;
  report({.type = RDMA_CM_EVENT_ADDR_RESOLVED});
}

// The program may ask again on the same id.
void Id::on_address_silent(Duration timeout) {
  inspect::explain("rdma_resolve_addr: neither {} nor a router on the way there answered in {} ms",
                   remote_.ip.to_string(), timeout / std::chrono::milliseconds{1});
  remote_ = {};
  stage_ = Stage::bound;
  report({.type = RDMA_CM_EVENT_ADDR_ERROR, .status = -ETIMEDOUT});
}

Status Id::resolve_route() {
  WEFT_CHECK(require(Stage::address_resolved, "rdma_resolve_route"));
  // As in Linux, a type of service that is set later comes too late.
  Path path = connection_->path();
  path.route.traffic_class = options_.type_of_service;
  connection_->set_path(path);
  stage_ = Stage::route_resolved;
  report({.type = RDMA_CM_EVENT_ROUTE_RESOLVED});
  return {};
}

Status Id::connect(const rdma_conn_param& parameters) {
  WEFT_CHECK(require(Stage::route_resolved, "rdma_connect"));
  WEFT_CHECK(connection_->connect(parameters));
  stage_ = Stage::connecting;
  return {};
}

Status Id::accept(const rdma_conn_param& parameters) {
  const bool before = std::exchange(unaccepted_, false);
  const Status accepted = connection_->accept(parameters);
  if (!accepted) unaccepted_ = before;
  return accepted;
}

void Id::migrate(Channel& channel) {
  if (&channel == channel_) return;
  Channel& old = *std::exchange(channel_, &channel);
  old.remove_if([&](const Event& event) {
    // A request that the program has not seen goes with its listener, and so do its later events.
    if (event.listener == this) event.id->channel_ = &channel;
    if (event.id->channel_ != &channel) return false;
    channel.push(event);
    return true;
  });
}

void Id::adopt_request(Id& listener, const SocketAddress& local, const SocketAddress& remote) {
  local_ = local;
  remote_ = remote;
  options_ = listener.options_;
  stage_ = Stage::connecting;
}

void Id::announce_request(Id& listener, Event event) {
  ++listener.unseen_requests_;
  event.listener = &listener;
  report(std::move(event));
  unaccepted_ = true;
}

void Id::report(Event event) {
  if (unaccepted_) return;
  release_held();
  event.id = this;
  if (event.type != RDMA_CM_EVENT_DISCONNECTED || !awaits_poll())
    return channel_->push(std::move(event));
  held_ = std::move(event);
  pauses_left_ = timing::disconnect_pauses;
  hold_.start(timing::disconnect_pause);
}

// Messages and the news of a disconnect come by different ways, and the messages were sent first.
bool Id::awaits_poll() const {
  const verbs::QueuePair* const qp = manager_.device().queue_pairs.find(connection_->queue_pair());
  if (qp == nullptr) return false;
  const verbs::Visit visit(qp->engine());
  qp->engine().catch_up();
  return qp->has_unpolled_message();
}

void Id::on_hold_over() {
  if (--pauses_left_ > 0 && awaits_poll()) return hold_.start(timing::disconnect_pause);
  release_held();
}

void Id::release_held() {
  if (!held_) return;
  channel_->push(*held_);
  held_.reset();
  hold_.cancel();
}

}  // namespace weft::cm
