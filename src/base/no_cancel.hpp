#pragma once

#include "weft/plumbing/no_cancel.hpp"
