// Runs each case in a process of its own, and watches what the adapter prints there.
//
// The GoogleTest process never opens the device. So a case starts with no adapter state, can fork
// peers safely, and has the rate limit on explanations to itself.
//
// Any failed check, EXPECT_* included, ends the process that made it and fails the case. Helpers
// therefore return only when they succeeded.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>

#include "harness/check.hpp"

/// Defines a case. `Fixture` is a plain struct that sets up in its constructor.
// NOLINTBEGIN(bugprone-macro-parentheses): a base class cannot stand in parentheses
#define SCENARIO(Fixture, Name)                            \
  struct Fixture##Name : Fixture {                         \
    void play();                                           \
  };                                                       \
  TEST(Fixture, Name) {                                    \
    ::suite::run_scenario([] { Fixture##Name().play(); }); \
  }                                                        \
  void Fixture##Name::play()
// NOLINTEND(bugprone-macro-parentheses)

namespace suite {

/// Fails the current test if `body` fails, hangs, or prints to stderr without `allow_explanations`.
void run_scenario(void (*body)());

/// Makes this process die with its parent, and at the latest when the case is out of time.
void limit_lifetime();

/// Says that the case makes a mistake on purpose. Every check that expects an error calls this.
void allow_explanations();

/// Waits until any process of the case has printed a `weft:` line that contains all `facts`.
void expect_explanation(std::initializer_list<std::string> facts = {}, Where where = {});

/// How many lines the case has printed so far.
int explanation_count();

std::string hex(std::uint64_t number);

}  // namespace suite
