# The budgets are counted by a peer of the benchmarks, which are not built by default.
add_custom_target(budget_peers ALL)
add_dependencies(budget_peers counted_peer)
