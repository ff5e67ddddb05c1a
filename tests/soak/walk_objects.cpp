#include "walk_objects.hpp"

#include <deque>

namespace suite {
namespace {

class StateWalk {
 public:
  StateWalk(Node& node, Dice& dice) : node_(node), dice_(dice) {}

  void step() {
    dice_.one_in(2) ? modify() : dice_.one_in(4) ? send() : receive();
    EXPECT_EQ(state_of(qp_), state_);
    for (; state_ == IBV_QPS_ERR && !posted_.empty(); posted_.pop_front())
      EXPECT_EQ(expect_completion(cq_, IBV_WC_WR_FLUSH_ERR).wr_id, posted_.front());
    EXPECT_TRUE(is_empty(cq_));
  }

 private:
  void modify() {
    const bool can_advance = state_ < (is_iwarp() ? IBV_QPS_INIT : IBV_QPS_RTS);
    if (can_advance && !dice_.one_in(4)) {
      const auto next = static_cast<ibv_qp_state>(state_ + 1);
      Transition transition = node_.transition(next, self_, options_);
      const int lowest_required =
          transition.mask & ~IBV_QP_STATE & -(transition.mask & ~IBV_QP_STATE);
      if (!is_iwarp() && lowest_required != 0 && dice_.one_in(4)) {
        transition.mask ^= dice_.one_in(2) ? lowest_required : IBV_QP_CAP;
        return expect_error(transition.apply(qp_), EINVAL);
      }
      ok(transition.apply(qp_));
      state_ = next;
      return;
    }
    const ibv_qp_state to =
        is_iwarp()
            ? dice_.one_of({IBV_QPS_RESET, state_ == IBV_QPS_RESET ? state_ : IBV_QPS_ERR})
            : dice_.one_of({IBV_QPS_RESET, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_SQE, IBV_QPS_ERR});
    const bool sends = state_ == IBV_QPS_RTS || state_ == IBV_QPS_SQD;
    const bool legal = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && state_ != IBV_QPS_RESET) ||
                       ((to == IBV_QPS_RTS || to == IBV_QPS_SQD) && sends);
    expect_error(move_to(qp_, to), legal ? 0 : EINVAL);
    if (legal) state_ = to;
    if (state_ == IBV_QPS_RESET) posted_.clear();
  }

  void receive() {
    const bool too_early = state_ == IBV_QPS_RESET && !is_iwarp();
    const int error = too_early ? EINVAL : posted_.size() == options_.depth ? ENOMEM : 0;
    expect_error(try_receive(qp_, {}, ++last_id_), error);
    if (error == 0) posted_.push_back(last_id_);
  }

  /// Only where nothing is sent.
  void send() {
    if (state_ == IBV_QPS_RTS || state_ == IBV_QPS_SQD || options_.type == IBV_QPT_UD) return;
    expect_error(try_post(qp_, send_of({}).id(++last_id_)), state_ == IBV_QPS_ERR ? 0 : EINVAL);
    if (state_ == IBV_QPS_ERR) posted_.push_back(last_id_);
  }

  ibv_qp* make_qp() {
    ibv_qp_init_attr request = node_.qp_request(options_);
    return scratch_.own(ibv_create_qp(node_.pd, &request));
  }

  Node& node_;
  Dice& dice_;
  Owner scratch_;
  ibv_cq* cq_ = scratch_.own(ibv_create_cq(node_.context, 16, nullptr, nullptr, 0));
  QpOptions options_{
      .type = is_iwarp() ? IBV_QPT_RC : dice_.one_of({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}),
      .depth = 4,
      .send_cq = cq_,
      .recv_cq = cq_};
  ibv_qp* qp_ = make_qp();
  Address self_{node_.address().gid, node_.port.lid, qp_->qp_num};
  ibv_qp_state state_ = IBV_QPS_RESET;
  std::deque<std::uint64_t> posted_;
  std::uint64_t last_id_ = 0;
};

/// The model is who uses whom: an object can be destroyed once nothing does.
class ObjectWalk {
 public:
  explicit ObjectWalk(Dice& dice) : dice_(dice) {}
  ~ObjectWalk() {
    for (; !objects_.empty(); objects_.pop_back()) ok(objects_.back().destroy());
  }

  void step() {
    if (dice_.one_in(3)) return destroy_one();
    auto* const pd = any<ibv_pd>();
    auto* const cq = any<ibv_cq>();
    const bool bad = dice_.one_in(5);
    switch (dice_.below(pd == nullptr || cq == nullptr ? 3 : 8)) {
      case 0:
        return add(ibv_alloc_pd(node_.context), false);
      case 1:
        return add(ibv_create_comp_channel(node_.context), false);
      case 2: {
        auto* const channel = any<ibv_comp_channel>();
        const int entries = bad ? dice_.one_of({0, -1, node_.device.max_cqe + 1}) : 8;
        return add(ibv_create_cq(node_.context, entries, nullptr, channel, 0), bad, {channel});
      }
      case 3: {
        const Buffer part = memory_.first(dice_.size_up_to(memory_.size));
        return add(try_register(pd, part.data, part.size, bad ? remote_access : full_access), bad,
                   {pd});
      }
      case 4:
        return add(ibv_alloc_mw(pd, dice_.one_of({IBV_MW_TYPE_1, IBV_MW_TYPE_2})), false, {pd});
      case 5: {
        ibv_srq_init_attr request{.attr = {.max_wr = 4, .max_sge = bad ? 1000U : 1U}};
        return add(ibv_create_srq(pd, &request), bad, {pd});
      }
      case 6:
        return expect_error(ibv_resize_cq(cq, bad ? 0 : dice_.size_up_to(5000)), bad ? EINVAL : 0);
      default:
        ibv_qp_init_attr request = node_.qp_request(
            {.depth = bad ? 1U << 20 : 4U, .send_cq = cq, .recv_cq = cq, .srq = any<ibv_srq>()});
        return add(ibv_create_qp(pd, &request), bad, {pd, cq, request.srq});
    }
  }

 private:
  struct Object {
    void* face;
    const std::type_info* type;
    std::function<int()> destroy;
    std::vector<const void*> parents;
  };

  template <class Face>
  void add(Face* face, bool bad, std::vector<const void*> parents = {}, Where where = {}) {
    if (bad) return expect_null(face, EINVAL, where);
    ok(face == nullptr ? -1 : 0, where);
    objects_.push_back({face, &typeid(Face), [face] { return release(face); }, std::move(parents)});
  }

  template <class Face>
  Face* any() {
    const std::uint64_t start = dice_.roll() >> 1;
    for (std::size_t i = 0; i < objects_.size(); ++i) {
      const Object& object = objects_[(start + i) % objects_.size()];
      if (*object.type == typeid(Face)) return static_cast<Face*>(object.face);
    }
    return nullptr;
  }

  void destroy_one() {
    if (objects_.empty()) return;
    const auto victim = objects_.begin() + dice_.below(objects_.size());
    const bool used = std::any_of(objects_.begin(), objects_.end(), [&](const Object& other) {
      return std::count(other.parents.begin(), other.parents.end(), victim->face) != 0;
    });
    expect_error(victim->destroy(), used ? EBUSY : 0);
    if (!used) objects_.erase(victim);
  }

  Dice& dice_;
  Node node_;
  Buffer memory_ = node_.map(32 * kib);
  std::vector<Object> objects_;
};

}  // namespace

void walk_states(Node& node, Dice& dice) {
  StateWalk walk(node, dice);
  for (int i = 0; i < 30; ++i) walk.step();
}

void walk_objects(Dice& dice) {
  ObjectWalk walk(dice);
  for (int i = 0; i < 40; ++i) walk.step();
}

}  // namespace suite
