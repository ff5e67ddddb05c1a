#include "debug/faults.hpp"

#include "base/random.hpp"
#include "inspect/explain.hpp"

namespace weft::debug {

Fault::Fault(FaultSpec spec, std::uint64_t seed, bool injected)
    : spec_(std::move(spec)),
      start_(Clock::now() + spec_.at),
      injected_(injected),
      random_state_(seed) {}

bool Fault::chooses() {
  if (spent() || (spec_.at != Duration{} && Clock::now() < start_)) return false;
  ++occasions_;
  if (spec_.nth != 0 && occasions_ != spec_.nth) return false;
  // An event follows its occasion, whereas the other faults spoil theirs.
  if (occasions_ + (is_event(spec_.kind) ? 1 : 0) <= spec_.after) return false;
  return spec_.probability == 1 || next_fraction() < spec_.probability;
}

// SplitMix64, which gives the same numbers with every compiler.
double Fault::next_fraction() {
  std::uint64_t bits = random_state_ += 0x9E37'79B9'7F4A'7C15;
  bits = (bits ^ bits >> 30) * 0xBF58'476D'1CE4'E5B9;
  bits = (bits ^ bits >> 27) * 0x94D0'49BB'1331'11EB;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

Faults::Faults(const Settings& settings, const Journal& journal)
    : journal_(journal), seed_(settings.seed ? *settings.seed : Random().next64()) {
  if (auto specs = parse_faults(settings.faults)) {
    for (FaultSpec& spec : *specs) {
      if (spec.process == 0 || spec.process == journal.process_number())
        add(std::move(spec), seed_, false);
    }
  }
}

void Faults::add(FaultSpec spec, std::uint64_t seed, bool injected) {
  faults_.emplace_back(std::move(spec), seed ^ std::uint64_t{faults_.size()} << 48, injected);
}

const FaultSpec* Faults::strike_packet(const verbs::Port& port, std::uint32_t qp) {
  Fault* const fault = choose([&](const Fault& each) {
    return is_packet_fault(each.spec().kind) && each.concerns(port, qp);
  });
  if (fault == nullptr) return nullptr;
  if (fault->fired_ == 0)
    inspect::explain("the fault '{}' has hit its first packet, of QP {:#x}", fault->spec().text,
                     qp);
  note_fired(*fault);
  return &fault->spec();
}

void Faults::note_fired(Fault& fault, const std::function<Trace()>& trace) {
  if (fault.fired_++ != 0) return;
  Record record{"fired", {{"fault", fault.spec().text}}};
  if (trace) append_trace(record, trace());
  journal_.write(std::move(record));
}

void Faults::report_unfired(bool supervised) const {
  for (const Fault& fault : faults_) {
    if (fault.fired_ == 0 && !fault.withdrawn_ && (fault.injected_ || !supervised))
      inspect::print(text("weft: the fault '{}' never fired\n", fault.spec().text));
  }
}

}  // namespace weft::debug
