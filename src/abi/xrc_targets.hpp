// An XRC target can have many handles, in any process of its domain, and lives until the last goes.
#pragma once

#include "abi/verbs_handles.hpp"

namespace weft::abi {

ibv_qp* open_target(ibv_context* context, ibv_qp_open_attr* attributes);
Status close_target(QpHandle& closing, Lock& held);
/// Null unless the handle is for a target of another process or context.
std::shared_ptr<xrc::ForeignTarget> foreign_target(const QpHandle& handle);

}  // namespace weft::abi
