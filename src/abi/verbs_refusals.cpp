// The verbs that Weft does not have.
#include "abi/refusal.hpp"

// Sharing objects between processes.
WEFT_REFUSE_WITH_NULL(ibv_import_device)
WEFT_REFUSE_WITH_NULL(ibv_import_pd)
WEFT_REFUSE_WITH_NULL(ibv_import_mr)
WEFT_REFUSE_WITH_NULL(ibv_import_dm)
WEFT_IGNORE(ibv_unimport_pd)
WEFT_IGNORE(ibv_unimport_mr)
WEFT_IGNORE(ibv_unimport_dm)

// dma-buf and DMA handles.
WEFT_REFUSE_WITH_NULL(ibv_reg_dmabuf_mr)
WEFT_REFUSE_WITH_NULL(ibv_alloc_dmah)
WEFT_REFUSE_WITH_MINUS_ONE(ibv_dm_export_dmabuf_fd)
WEFT_REFUSE_WITH_ERRNO(ibv_dealloc_dmah)

// Completion counters.
WEFT_REFUSE_WITH_NULL(ibv_create_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(_ibv_query_comp_cntr_caps)
WEFT_REFUSE_WITH_ERRNO(ibv_destroy_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_inc_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_inc_err_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_qp_attach_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_read_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_read_err_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_set_comp_cntr)
WEFT_REFUSE_WITH_ERRNO(ibv_set_err_comp_cntr)

// Vendor options for connections, and providers.
WEFT_REFUSE_WITH_ERRNO(ibv_query_ece)
WEFT_REFUSE_WITH_ERRNO(ibv_set_ece)
WEFT_IGNORE(ibv_register_driver)
