/* Two of its error paths are wrong on purpose. docs/debugging.md shows how Weft finds them. */
#include <infiniband/verbs.h>

static char buffer[4096];
static int serve(struct ibv_context *context)
{
    int status = 1;
    struct ibv_pd *pd = ibv_alloc_pd(context);
    if (!pd) goto out;
    struct ibv_cq *cq = ibv_create_cq(context, 16, NULL, NULL, 0);
    if (!cq) goto free_pd;
    struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof buffer, 0);
    if (!mr) goto free_pd;

    status = 0;
    ibv_dereg_mr(mr);
free_cq:
    ibv_destroy_cq(cq);
free_pd:
    ibv_dealloc_pd(pd);
out:
    return status;
}

int main(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    if (!context) return 1;
    int status = serve(context);
    ibv_close_device(context);
    return status;
}
