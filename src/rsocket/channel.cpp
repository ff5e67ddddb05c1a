#include "rsocket/channel.hpp"

#include <endian.h>

namespace weft::rs {
namespace {

constexpr std::uint32_t word_size = sizeof(std::uint32_t);
// On iWARP a WRITE and its message are two requests.
constexpr std::uint32_t slots_per_post = 2;
constexpr std::uint32_t slots_per_priority = 8;
// Control messages take no credit, and a used receive may wait for its batch.
constexpr std::uint32_t spare_receives = 48;
// The peer copies one piece out while the next is copied in.
constexpr std::uint32_t largest_write = 64 * 1024;
// A request is signalled once this fraction of the queue, or of the staging ring, has gone without.
constexpr std::uint32_t signals_per_lap = 4;

std::uint32_t slots_for(Channel::Priority priority, std::uint32_t data_slots) {
  return data_slots + static_cast<std::uint32_t>(priority) * slots_per_priority;
}

ibv_sge unregistered(const void* start, std::size_t length) {
  return {reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(length)};
}

}  // namespace

Channel::Channel(rdma_cm_id& id, const Options& options, bool iwarp)
    : id_(id),
      iwarp_(iwarp),
      send_slots_(options.send_queue),
      receive_slots_(options.receive_queue + spare_receives),
      inline_size_(std::max<std::uint32_t>(options.inline_size, sizeof(IoMapping))),
      staging_size_(options.send_buffer),
      staging_(staging_size_),
      words_(receive_slots_ * word_size),
      used_receives_(receive_slots_) {}

Status Channel::open(Service& service, Token token) {
  const std::uint32_t all_send_slots = slots_for(Priority::farewell, send_slots_);
  WEFT_CHECK(completions_.open(service, id_.verbs, token, all_send_slots + receive_slots_));
  WEFT_CHECK(staging_.enrol(completions_.domain(), 0));
  WEFT_CHECK(words_.enrol(completions_.domain(), IBV_ACCESS_LOCAL_WRITE));
  ibv_qp_init_attr attributes{.send_cq = completions_.queue(),
                              .recv_cq = completions_.queue(),
                              .cap = {all_send_slots, receive_slots_, 1, 1, inline_size_},
                              .qp_type = IBV_QPT_RC};
  WEFT_CHECK(checked(rdma_create_qp(&id_, completions_.domain(), &attributes)));
  replace_receives();
  return returned(failure_);
}

void Channel::close() {
  if (id_.qp != nullptr) rdma_destroy_qp(&id_);
}

void Channel::fail_with(int error) {
  if (failure_ == 0) failure_ = error;
}

bool Channel::has_slots(Priority priority) const {
  return posted_ - completed_ + slots_per_post <= slots_for(priority, send_slots_);
}

std::uint32_t Channel::room_for(const Cursor& from) const {
  if (!has_slots(Priority::data)) return 0;
  if (from.left() <= inline_size_) return from.left();
  return std::min<std::size_t>({from.left(), staging_size_ - (staged_ - released_),
                                staging_size_ - staging_offset_, largest_write});
}

void Channel::write(Cursor& from, const Target& to, std::optional<Message> message) {
  // A small piece of a large write is staged, or a sliver at the ring's end would never be used up.
  if (from.left() <= inline_size_) {
    std::array<std::byte, Options::most_inline> bytes;
    from.gather(bytes.data(), to.length);
    return post(unregistered(bytes.data(), to.length), true, to, message);
  }
  const ibv_sge payload = staging_.part(staging_offset_, to.length);
  from.gather(&staging_.bytes()[staging_offset_], to.length);
  staged_ += to.length;
  staging_offset_ = (staging_offset_ + to.length) % staging_size_;
  post(payload, false, to, message);
}

void Channel::write_entry(Bytes entry, const Target& to, std::optional<Message> message) {
  post(unregistered(entry.data(), entry.size()), true, to, message);
}

void Channel::post(ibv_sge payload, bool is_inline, const Target& to,
                   std::optional<Message> message) {
  if (failure_ != 0) return;
  std::uint32_t word = message ? message->word() : 0;
  ibv_sge word_part = unregistered(&word, word_size);
  ibv_send_wr send{
      .sg_list = &word_part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
  ibv_send_wr write{.sg_list = &payload,
                    .num_sge = payload.length != 0 ? 1 : 0,
                    .opcode = IBV_WR_RDMA_WRITE,
                    .send_flags = is_inline ? unsigned{IBV_SEND_INLINE} : 0,
                    .wr = {.rdma = {to.address, to.key}}};
  ibv_send_wr* first = &write;
  ibv_send_wr* last = &write;
  if (message && iwarp_) {
    last = write.next = &send;
    if (payload.length == 0) first = &send;
  } else if (message) {
    write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write.imm_data = htobe32(word);
  }

  posted_ += first == last ? 1 : 2;
  const bool farewell = message && message->kind == Message::control;
  if (farewell) farewell_ = posted_;
  if (farewell || posted_ - signalled_ >= send_slots_ / signals_per_lap ||
      staged_ - staged_when_signalled_ >= staging_size_ / signals_per_lap) {
    last->send_flags |= IBV_SEND_SIGNALED;
    last->wr_id = std::uint64_t{posted_} << 32 | staged_;
    signalled_ = posted_;
    staged_when_signalled_ = staged_;
  }
  ibv_send_wr* refused = nullptr;
  fail_with(ibv_post_send(id_.qp, first, &refused));
}

std::optional<Message> Channel::take(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    fail_with(completion.status == IBV_WC_RETRY_EXC_ERR ? ETIMEDOUT : ECONNRESET);
    return std::nullopt;
  }
  if ((completion.opcode & IBV_WC_RECV) == 0) {
    completed_ = completion.wr_id >> 32;
    if (farewell_ == completed_) farewell_.reset();
    released_ = static_cast<std::uint32_t>(completion.wr_id);
    return std::nullopt;
  }
  const std::uint32_t slot = next_to_complete_;
  next_to_complete_ = (slot + 1) % receive_slots_;
  ++used_receives_;
  if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0)
    return Message::from(be32toh(completion.imm_data));
  if (completion.byte_len != word_size) {
    fail_with(EPROTO);
    return std::nullopt;
  }
  // The sender's byte order. rdma-core has no other on iWARP.
  std::uint32_t word = 0;
  std::memcpy(&word, &words_.bytes()[slot * word_size], word_size);
  return Message::from(word);
}

void Channel::replace_receives() {
  std::array<ibv_sge, receive_batch> parts;
  std::array<ibv_recv_wr, receive_batch> requests;
  while (used_receives_ != 0 && failure_ == 0) {
    const std::uint32_t count = std::min(used_receives_, receive_batch);
    for (std::uint32_t index = 0; index < count; ++index) {
      parts[index] = words_.part(next_to_post_ * word_size, word_size);
      requests[index] = {.next = index + 1 < count ? &requests[index + 1] : nullptr,
                         .sg_list = &parts[index],
                         .num_sge = 1};
      next_to_post_ = (next_to_post_ + 1) % receive_slots_;
    }
    used_receives_ -= count;
    ibv_recv_wr* refused = nullptr;
    fail_with(ibv_post_recv(id_.qp, requests.data(), &refused));
  }
}

}  // namespace weft::rs
