#include "walk_end.hpp"

#include "rounds.hpp"

namespace suite {

void WalkEnd::hang_up() { iwarp_dialer.reset(); }

Address WalkEnd::start_over(bool reuse) {
  if (qp != nullptr && reuse) {
    ok(move_to(qp, IBV_QPS_RESET));
  } else {
    if (qp != nullptr) destroy(qp);
    make_qp(options);
  }
  EXPECT_TRUE(is_empty(send_cq) && is_empty(recv_cq));
  hang_up();
  if (is_iwarp()) iwarp_dialer.emplace();
  return address();
}

void WalkEnd::renew_key() {
  const Buffer range = memory.bytes().slice(margin, window_size);
  const Buffer old = window_.mr != nullptr ? window_ : enroll(range);
  stale_key_ = old.rkey;
  destroy(old.mr);
  window_ = enroll(range);
}

void WalkEnd::post_receives(const Burst& burst) {
  expected_ = burst;
  for (std::size_t index = 0; index < burst.count; ++index) {
    const Request& request = burst.requests[index];
    const std::size_t room = request.size - (request.flaw == Request::short_receive ? 1 : 0);
    if (request.needs_receive()) receive(slot(index).first(room), index);
  }
}

Work WalkEnd::work_for(const Request& request, std::size_t index, const Target& target) const {
  Buffer local = slot(index).first(request.size).fill(request.pattern);
  Buffer remote = target.window.after(request.offset);
  if (request.flaw == Request::bad_lkey) local = local.with_key(stale_key_);
  if (request.flaw == Request::stale_rkey) remote = remote.with_key(target.stale_key);
  if (request.flaw == Request::no_right)
    remote = remote.at(target.window.address() - margin).with_key(target.powerless_key);
  switch (request.kind) {
    case Request::send:
      return send_of(local).using_pieces(
          {local.first(local.size / 3), local.after(local.size / 3)});
    case Request::write:
      return write_of(local, remote);
    case Request::write_with_immediate:
      return write_of(local, remote).immediate(request.pattern);
    case Request::read:
      return read_of(local, remote);
    case Request::fetch_add:
      return fetch_add(local, remote, request.pattern);
    default:
      return compare_swap(local, remote, request.guess, request.pattern);
  }
}

void WalkEnd::post_refused(std::uint64_t choice) const {
  Work work = send_of(slots_.first(2 * kib));
  if (choice == 0) return expect_error(try_post(qp, work.flag(IBV_SEND_INLINE)), ENOMEM);
  if (choice == 1) work.using_pieces(std::vector(31, slots_.first(1)));
  if (choice == 2) work.request.opcode = IBV_WR_TSO;
  expect_error(try_post(qp, work), choice == 1 ? ENOMEM : EINVAL);
}

void WalkEnd::post_all(const Burst& burst, const Target& target, unsigned seed) {
  Dice dice(seed);
  std::vector<Work> works;
  for (std::size_t index = 0; index < burst.count; ++index) {
    works.push_back(work_for(burst.requests[index], index, target).id(index));
    works.back().request.send_flags = burst.requests[index].send_flags;
  }
  for (const Work& work : works) {
    if (dice.one_in(8)) post_refused(dice.below(3));
    post(work);
    if (dice.one_in(50)) memory.lend_to_child();
  }
}

Completions WalkEnd::perform_all(const Burst& burst, const Target& target, unsigned seed) {
  post_all(burst, target, seed);
  Completions done{};
  for (std::uint64_t index = 0; index != burst.count - 1 || done.count == 0; ++done.count) {
    done.list.at(done.count) = next_completion(send_cq);
    index = done.list[done.count].wr_id;
    done.digests[done.count] = slot(index).first(burst.requests.at(index).size).digest();
  }
  EXPECT_TRUE(is_empty(send_cq));
  return done;
}

Completions WalkEnd::take_receives() {
  Completions done{};
  for (std::size_t index = 0; index < expected_.count; ++index) {
    const Request& request = expected_.requests[index];
    if (!request.needs_receive()) continue;
    done.list[done.count] = next_completion(recv_cq);
    done.digests[done.count++] = slot(index).first(request.size).digest();
  }
  EXPECT_TRUE(is_empty(recv_cq));
  return done;
}

}  // namespace suite
