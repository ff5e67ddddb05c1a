#include "abi/cm/calls.hpp"

#define WEFT_ENTRY(type, name, parameters, arguments) weft::abi::rdma::name,
const weft::abi::rdma::Calls weft_rdmacm_calls{WEFT_RDMACM_CALLS(WEFT_ENTRY)};
