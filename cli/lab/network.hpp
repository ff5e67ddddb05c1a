// The lab's switches and cables. Interface K of every host is a veth whose other end is a port of
// bridge K.
#pragma once

#include <functional>
#include <span>

#include "lab/plan.hpp"

namespace weft::cli::lab {

/// Whether the kernel has that queueing discipline. Ask in the lab's own network namespace.
bool has_discipline(std::string_view name_and_settings);

/// Makes the hosts too. `on_each_host` runs in the network of each.
Outcome build_network(const Plan& plan, const std::function<Outcome(unsigned)>& on_each_host);

/// The host sees its carrier go or come.
Outcome set_link(unsigned host, unsigned nic, bool up);
/// These reach each other and no other host. Nobody's carrier goes.
Outcome partition(Size size, std::span<const unsigned> hosts);
/// Ends every partition, and brings every link up.
Outcome heal(Size size);

}  // namespace weft::cli::lab
