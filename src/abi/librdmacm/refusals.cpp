// The calls of librdmacm that Weft does not have.
#include "../refusal.hpp"

// epoll over rsockets.
WEFT_REFUSE_WITH_MINUS_ONE(repoll_create)
WEFT_REFUSE_WITH_MINUS_ONE(repoll_ctl)
WEFT_REFUSE_WITH_MINUS_ONE(repoll_wait)
