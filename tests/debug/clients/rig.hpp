// What the scenarios share. `twins NAME` makes a mistake, and `twins NAME fixed` does not.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>

inline bool fixed = false;

struct Scenario {
  Scenario(const char* name, int (*run)()) noexcept;

  const char* name;
  int (*run)();
  const Scenario* next;
};

/// The body gives the exit status.
#define SCENARIO(name)                         \
  int name();                                  \
  const Scenario name##_scenario(#name, name); \
  int name()

/// Ends the process with status 3 unless `holds`.
void require(bool holds, int line = __builtin_LINE(), const char* file = __builtin_FILE());

template <class T>
T* made(T* object, int line = __builtin_LINE(), const char* file = __builtin_FILE()) {
  require(object != nullptr, line, file);
  return object;
}

ibv_context* open_device();

/// Waits for one completion.
ibv_wc next_completion(ibv_cq* cq);
inline bool succeeds(ibv_cq* cq) { return next_completion(cq).status == IBV_WC_SUCCESS; }
/// Like succeeds(), for a wait that may be long: it leaves the processor to others.
bool succeeds_in_the_end(ibv_cq* cq);
/// Waits for an event, which must be of that type. The caller acknowledges it.
rdma_cm_event* next_event(rdma_event_channel* channel, rdma_cm_event_type type);
/// Starts to resolve an address on loopback.
void resolve(rdma_cm_id* id, in_port_t port);

inline constexpr std::uint32_t page = 4096;

/// Pages of its own, registered.
struct Buffer {
  explicit Buffer(ibv_pd* pd, int access = IBV_ACCESS_LOCAL_WRITE);
  Buffer(const Buffer&) = delete;
  ~Buffer();

  void deregister();
  void unmap();
  void replace_pages();
  void register_again();
  ibv_sge part(std::size_t offset, std::uint32_t length) const;

  char* bytes;
  ibv_mr* mr;
};

int post_send(ibv_qp* qp, ibv_sge from, unsigned flags = IBV_SEND_SIGNALED);
int post_remote(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, const void* remote,
                std::uint32_t rkey, unsigned flags = IBV_SEND_SIGNALED);
int post_receive(ibv_qp* qp, ibv_sge into, std::uint64_t id = 0);

/// Two RC queue pairs of this process, connected by rdma_cm so that it works on every wire.
struct Connection {
  struct Options {
    int cq_entries = 64;
    std::uint32_t depth = 16;
    std::uint8_t retries = 7;
    std::uint8_t timeout = 18;
    std::uint8_t client_rnr_retries = 7;
    std::uint8_t server_rnr_retries = 7;
    bool has_channels = false;
  };
  struct End {
    rdma_cm_id* id = nullptr;
    ibv_comp_channel* events = nullptr;
    ibv_cq* cq = nullptr;
    ibv_qp* qp = nullptr;
  };

  Connection() : Connection(Options{}) {}
  explicit Connection(const Options& options);
  Connection(const Connection&) = delete;
  ~Connection();

  /// Destroys the queue pairs, so that nothing is outstanding any more.
  void hang_up();

  rdma_event_channel* channel;
  rdma_event_channel* server_channel;
  rdma_cm_id* listener = nullptr;
  ibv_pd* pd = nullptr;
  End client;
  End server;
};

/// A connection with a buffer at each end.
struct Pair : Connection {
  using Connection::Connection;
  ~Pair() { hang_up(); }

  int write(unsigned flags = IBV_SEND_SIGNALED) const {
    return post_remote(client.qp, IBV_WR_RDMA_WRITE, source.part(0, 64), target.bytes,
                       target.mr->rkey, flags);
  }

  Buffer source{pd};
  Buffer target{pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
};

/// A UD queue pair that can send to itself.
struct Endpoint {
  static constexpr std::uint32_t grh_size = sizeof(ibv_grh);
  static constexpr std::uint32_t qkey = 0x1111;

  Endpoint();
  Endpoint(const Endpoint&) = delete;
  ~Endpoint();

  void hang_up();
  ibv_ah* own_address() const;
  /// Inline, and not signaled.
  void send(ibv_ah* to, std::uint32_t number) const;

  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
  ibv_qp* qp;
};
