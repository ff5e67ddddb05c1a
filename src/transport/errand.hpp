// What an XRC target asks of another process on its host, whose SRQ a request has named.
#pragma once

#include <vector>

#include "verbs/domains.hpp"

namespace weft::transport {

/// The most payload that goes with an errand or its report.
inline constexpr std::uint32_t largest_errand = 32 * 1024;

struct Errand {
  enum class Kind : std::uint32_t {
    execute,  // the run, whose payload goes with it; a READ is only checked
    fetch,    // the bytes that the run's RETH names
    abandon,  // the message under way; it has no report
  };

  Kind kind;
  std::uint32_t serial;
  verbs::XrcFile domain;
  /// The target's qp_access_flags.
  std::uint32_t rights;
  /// `source_qp` is the requester.
  wire::Run run;
};

/// What was fetched goes with it, or else the cause of a refusal.
struct Report {
  std::uint32_t serial;
  /// An ib::Refusal plus one, or zero for success.
  std::uint32_t refusal;
  /// A receive has completed with the error, so the target raises no event.
  std::uint32_t receive_failed;
  std::uint64_t original;  // of an atomic
};

class Courier {
 public:
  /// Needs only an engine's lock. The report comes later, also if the process has gone.
  virtual void carry(const Errand& errand, std::vector<std::byte> payload) = 0;

 protected:
  ~Courier() = default;
};

}  // namespace weft::transport
