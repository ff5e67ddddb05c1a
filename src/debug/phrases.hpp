// How the trace spells handles, attributes, requests and completions.
#pragma once

#include "abi/handles.hpp"
#include "verbs/queue_pair.hpp"

namespace weft::debug::phrases {

/// As in "qp 0x12" or "pd 3". Empty for what is not worth naming.
std::string name_of(const abi::HandleBase& handle);
/// The same, with what it was made of.
std::string portrait_of(const abi::HandleBase& handle);

std::string of(const ibv_qp_attr& attributes, int mask);
std::string of(const verbs::SendRequest& request, ibv_qp_type type);
std::string of(const ibv_recv_wr& request);
std::string of(const ibv_wc& wc, bool sent);

}  // namespace weft::debug::phrases
