// The calls of librdmacm that Weft does not have.
#include "../refusal.hpp"

// Vendor options for connections.
WEFT_REFUSE_WITH_MINUS_ONE(rdma_set_local_ece)
WEFT_REFUSE_WITH_MINUS_ONE(rdma_get_remote_ece)

// Name services of the subnet administrator, and events that the program makes.
WEFT_REFUSE_WITH_MINUS_ONE(rdma_query_addrinfo)
WEFT_REFUSE_WITH_MINUS_ONE(rdma_resolve_addrinfo)
WEFT_REFUSE_WITH_MINUS_ONE(rdma_write_cm_event)

// rsockets.
WEFT_REFUSE_WITH_MINUS_ONE(raccept)
WEFT_REFUSE_WITH_MINUS_ONE(rbind)
WEFT_REFUSE_WITH_MINUS_ONE(rclose)
WEFT_REFUSE_WITH_MINUS_ONE(rconnect)
WEFT_REFUSE_WITH_MINUS_ONE(repoll_create)
WEFT_REFUSE_WITH_MINUS_ONE(repoll_ctl)
WEFT_REFUSE_WITH_MINUS_ONE(repoll_wait)
WEFT_REFUSE_WITH_MINUS_ONE(rfcntl)
WEFT_REFUSE_WITH_MINUS_ONE(rgetpeername)
WEFT_REFUSE_WITH_MINUS_ONE(rgetsockname)
WEFT_REFUSE_WITH_MINUS_ONE(rgetsockopt)
WEFT_REFUSE_WITH_MINUS_ONE(riomap)
WEFT_REFUSE_WITH_MINUS_ONE(riounmap)
WEFT_REFUSE_WITH_MINUS_ONE(riowrite)
WEFT_REFUSE_WITH_MINUS_ONE(rlisten)
WEFT_REFUSE_WITH_MINUS_ONE(rpoll)
WEFT_REFUSE_WITH_MINUS_ONE(rread)
WEFT_REFUSE_WITH_MINUS_ONE(rreadv)
WEFT_REFUSE_WITH_MINUS_ONE(rrecv)
WEFT_REFUSE_WITH_MINUS_ONE(rrecvfrom)
WEFT_REFUSE_WITH_MINUS_ONE(rrecvmsg)
WEFT_REFUSE_WITH_MINUS_ONE(rselect)
WEFT_REFUSE_WITH_MINUS_ONE(rsend)
WEFT_REFUSE_WITH_MINUS_ONE(rsendmsg)
WEFT_REFUSE_WITH_MINUS_ONE(rsendto)
WEFT_REFUSE_WITH_MINUS_ONE(rsetsockopt)
WEFT_REFUSE_WITH_MINUS_ONE(rshutdown)
WEFT_REFUSE_WITH_MINUS_ONE(rsocket)
WEFT_REFUSE_WITH_MINUS_ONE(rwrite)
WEFT_REFUSE_WITH_MINUS_ONE(rwritev)
