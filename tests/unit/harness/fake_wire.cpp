#include "harness/fake_wire.hpp"

namespace weft::test {
namespace {

using transport::Sent;
using wire::Run;

std::string kind_of(const Run& run) {
  constexpr std::array operations{"send",         "write",    "read", "swap",    "add",
                                  "atomic_write", "response", "ack",  "original"};
  if (run.operation != wire::Operation::acknowledge || run.syndrome.is_ack()) {
    return operations.at(static_cast<std::size_t>(run.operation));
  }
  if (run.syndrome.is_rnr()) return "rnr";
  constexpr std::array naks{"nak.sequence", "nak.invalid", "nak.access", "nak.operation"};
  return naks.at(run.syndrome.value - wire::nak_sequence.value);
}

}  // namespace

std::string FakeWire::name_of(const Run& run) {
  constexpr std::array positions{".middle ", ".first ", ".last ", " "};
  const std::int32_t number = run.psn - first_psn;
  std::string name = kind_of(run);
  name += positions[run.flags & (Run::first | Run::last)];
  name += std::to_string(number);
  if (run.packets() > 1) name.append("-").append(std::to_string(number + run.packets() - 1));
  return name;
}

Sent FakeWire::send_datagram(const wire::Route& route, const Run& run, const Segments& payload,
                             Task& retry) {
  std::uint32_t& room = wire::is_response(run.operation) ? room_for_responses : room_for_requests;
  if (room == 0) {
    waiters_.add(retry);
    return {Sent::blocked};
  }
  if (room != unlimited) --room;

  const std::uint32_t length = std::min(run.length, packets_per_run * run.mtu);
  Packet packet{run, Bytes(length), route};
  packet.run.shorten_to(length);
  if (!gather(packet.payload.data(), payload, length)) return {Sent::fault};
  carry(std::move(packet));
  return {Sent::taken, length};
}

void FakeWire::carry(Packet packet) {
  if (tamper) tamper(packet);
  const std::string name = name_of(packet.run);
  trace_.append(trace_.empty() ? "" : ", ").append(name);

  Fate fate = cut ? Fate::dropped : Fate::carried;
  const auto rule = std::find_if(rules_.begin(), rules_.end(),
                                 [&](const Rule& candidate) { return candidate.name == name; });
  if (rule != rules_.end()) {
    fate = rule->fate;
    rules_.erase(rule);
  }
  if (fate == Fate::delayed) delayed_.push_back(packet);
  if (fate == Fate::duplicated) in_flight.push_back(packet);
  if (fate == Fate::duplicated || fate == Fate::carried) in_flight.push_back(std::move(packet));
}

void FakeWire::release_delayed() {
  in_flight.insert(in_flight.end(), delayed_.begin(), delayed_.end());
  delayed_.clear();
}

void FakeWire::unblock() {
  room_for_requests = room_for_responses = unlimited;
  waiters_.run_all();
}

}  // namespace weft::test
