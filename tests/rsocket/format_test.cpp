// Golden bytes, and peers that do not keep to the protocol.
#include "rsocket/flow.hpp"
#include "rsocket/owners.hpp"
#include "sockets.hpp"

namespace weft::rs {
namespace {

std::string hex(Bytes bytes) {
  std::string text;
  for (const std::byte byte : bytes) {
    for (const int shift : {4, 0}) text += "0123456789abcdef"[static_cast<int>(byte) >> shift & 15];
  }
  return text;
}

constexpr Hello usual{.credits = 384,
                      .mappings = 512,
                      .table = {0x1122334455667788, 0xA1A2A3A4, 2},
                      .first_buffer = {0x1000, 0xB1B2B3B4, 65536}};

TEST(Format, OfTheHello) {
  EXPECT_EQ(hex(usual.encode()),
            "0102018000000082"
            "1122334455667788a1a2a3a400000002"
            "0000000000001000b1b2b3b400010000");
  EXPECT_EQ(Hello::parse(usual.encode()), usual);
}

TEST(Format, OfDatagramHeaders) {
  const Address source{.ip = {10, 1, 2, 3}, .port = 0x1234};
  const Header udp = UdpHeader{.has_data = false, .qpn = 0xABCDEF}.encode(source);
  EXPECT_EQ(hex(Bytes(udp.bytes).first(udp.size)), "555555550407100000abcdef0a010203");
  const Header ud = UdHeader{source}.encode();
  EXPECT_EQ(hex(Bytes(ud.bytes).first(ud.size)), "040812340a010203");
  const Header six = UdHeader{{.family = AF_INET6, .ip = {0xFD, 0x88}, .port = 1}}.encode();
  EXPECT_EQ(hex(Bytes(six.bytes).first(six.size)), "0618000100000000fd88" + std::string(28, '0'));
}

TEST(Flow, AnEntryCountsOnlyWhenItsLastByteHasLanded) {
  alignas(Target) std::array<std::byte, 32> table{};
  Outflow outflow(table);
  outflow.start(usual);
  outflow.take(outflow.room());
  const Target next{0x2000, 7, 4096};
  std::memcpy(&table[16], &next, sizeof next - 1);
  EXPECT_EQ(outflow.room(), 0);
  std::memcpy(&table[16], &next, sizeof next);
  EXPECT_EQ(outflow.take(outflow.room()), next);
}

/// A client made of bare verbs, which says what it likes.
class RawClient {
 public:
  explicit RawClient(test::Name to) {
    EXPECT_EQ(rdma_create_id(nullptr, &id_, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_resolve_addr(id_, nullptr, to.out(), 1000), 0);
    EXPECT_EQ(rdma_resolve_route(id_, 1000), 0);
    ibv_qp_init_attr attributes{.cap = {4, 4, 1, 1, 4}, .qp_type = IBV_QPT_RC};
    EXPECT_EQ(rdma_create_qp(id_, nullptr, &attributes), 0);
  }
  ~RawClient() { rdma_destroy_ep(id_); }

  /// Accepts the server's first grant into memory of its own.
  int connect(Hello hello) {
    region_.reset(ibv_reg_mr(id_->pd, memory_.data(), memory_.size(),
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    hello.table.address = reinterpret_cast<std::uintptr_t>(memory_.data());
    hello.table.key = region_->rkey;
    ibv_sge word{hello.table.address + 32, 4, region_->lkey};
    ibv_recv_wr receive{.sg_list = &word, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    EXPECT_EQ(ibv_post_recv(id_->qp, &receive, &refused), 0);
    const std::array bytes = hello.encode();
    rdma_conn_param terms{bytes.data(), Hello::size, 1, 1, 0, 7, 7};
    return rdma_connect(id_, &terms);
  }

  void send(std::uint32_t word) {
    ibv_sge part{reinterpret_cast<std::uintptr_t>(&word), sizeof word};
    ibv_send_wr request{
        .sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
    ibv_send_wr* refused = nullptr;
    EXPECT_EQ(ibv_post_send(id_->qp, &request, &refused), 0);
  }

 private:
  rdma_cm_id* id_ = nullptr;
  std::array<std::byte, 36> memory_{};
  Owned<ibv_mr> region_;
};

TEST(BadPeer, IsRejectedForItsHelloAndTheListenerGoesOn) {
  const test::Rsocket listener, client;
  const test::Name name = listener.listen();
  Hello tableless = usual;
  tableless.table.length = 0;
  EXPECT_ERRNO(RawClient(name).connect(tableless), ECONNREFUSED);
  ASSERT_EQ(client.connect(name), 0);
  EXPECT_EQ(listener.accept().name(rgetpeername).text(), client.name().text());
}

TEST(BadPeer, LosesItsConnectionForClaimingTooMuchOrAnUnknownMessage) {
  const test::Rsocket listener;
  const test::Name name = listener.listen();
  for (const std::uint32_t word : {0x1FFF'FFFFU, 0x2000'0001U}) {
    RawClient client(name);
    ASSERT_EQ(client.connect(usual), 0);
    client.send(word);
    EXPECT_EQ(listener.accept().receive(1), std::strerror(EPROTO));
  }
}

/// Introduces itself over plain UDP, and gives the number of the queue pair that answers.
std::uint32_t ask_for_queue_pair(const test::Name& name) {
  const UniqueFd udp(socket(AF_INET, SOCK_DGRAM, 0));
  Header header = UdpHeader{.qpn = 2}.encode({});
  sendto(udp.number(), header.bytes.data(), header.size, 0, name.get(), name.length);
  recv(udp.number(), header.bytes.data(), header.bytes.size(), 0);
  return UdpHeader::parse(header.bytes).value_or(UdpHeader{}).qpn;
}

TEST(BadUdPeer, CannotSilenceASocketWithADatagramThatIsTooLong) {
  const test::Rsocket server(rsocket(AF_INET, SOCK_DGRAM, 0));
  const std::uint32_t qpn = ask_for_queue_pair(server.bind());
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_UDP), 0);
  const std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)> owner(id, rdma_destroy_ep);
  ASSERT_EQ(rdma_bind_addr(id, test::Name::of("10.77.0.1").out()), 0);
  ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD, .sq_sig_all = 1};
  ASSERT_EQ(rdma_create_qp(id, nullptr, &attributes), 0);
  ibv_ah_attr route{
      .grh = {id->route.addr.addr.ibaddr.sgid, 0, 1, 64}, .is_global = 1, .port_num = 1};
  const Owned<ibv_ah> handle(ibv_create_ah(id->pd, &route));
  Region datagram(3000);
  ASSERT_TRUE(datagram.enrol(id->pd, 0));
  const Header header = UdHeader{}.encode();
  std::ranges::copy(header.bytes, datagram.bytes().begin());

  const auto send = [&](std::uint32_t length) {
    ibv_sge part = datagram.part(0, length);
    ibv_send_wr request{.sg_list = &part,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .wr = {.ud = {handle.get(), qpn, RDMA_UDP_QKEY}}};
    ibv_send_wr* refused = nullptr;
    ibv_wc completion{};
    EXPECT_EQ(ibv_post_send(id->qp, &request, &refused), 0);
    EXPECT_TRUE(test::eventually([&] { return ibv_poll_cq(id->send_cq, 1, &completion) == 1; }));
  };
  send(3000);
  EXPECT_TRUE(test::eventually([&] {
    send(header.size + 3);
    return server.poll(POLLIN, 10) == POLLIN;
  }));
  EXPECT_EQ(server.receive(9), std::string(3, '\0'));
}

}  // namespace
}  // namespace weft::rs
