// The steps of the random walk that need no peer.
#pragma once

#include "harness/node.hpp"
#include "rounds.hpp"

namespace suite {

/// Takes a fresh queue pair through legal and illegal transitions, posting in every state.
void walk_states(Node& node, Dice& dice);

/// Makes and destroys objects on a fresh context in any order, with good and bad arguments.
void walk_objects(Dice& dice);

}  // namespace suite
