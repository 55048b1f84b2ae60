#include "model.h"

#define SYMBOL(name) {#name, reinterpret_cast<uintptr_t>(&name)}

std::map<std::string, uintptr_t> tileir::model::symbols() {
  return {
      SYMBOL(tileir_stop),
      SYMBOL(tileir_barrier),
      SYMBOL(tileir_cluster_arrive),
      SYMBOL(tileir_cluster_wait),
      SYMBOL(tileir_warp_sync),
      SYMBOL(tileir_shuffle_xor),
      SYMBOL(tileir_shuffle_idx),
      SYMBOL(tileir_stmatrix),
      SYMBOL(tileir_ldmatrix),
      SYMBOL(tileir_mbarrier_init),
      SYMBOL(tileir_fence_mbarrier_init),
      SYMBOL(tileir_mbarrier_arrive),
      SYMBOL(tileir_mbarrier_arrive_expect_tx),
      SYMBOL(tileir_mbarrier_arrive_remote),
      SYMBOL(tileir_mbarrier_wait),
      SYMBOL(tileir_tma_load),
      SYMBOL(tileir_tma_load_im2col),
      SYMBOL(tileir_tma_store),
      SYMBOL(tileir_bulk_commit),
      SYMBOL(tileir_bulk_wait),
      SYMBOL(tileir_fence_proxy_async),
      SYMBOL(tileir_cp_async),
      SYMBOL(tileir_cp_async_arrive),
      SYMBOL(tileir_cp_async_wait_all),
      SYMBOL(tileir_wgmma_fence),
      SYMBOL(tileir_wgmma),
      SYMBOL(tileir_wgmma_commit),
      SYMBOL(tileir_wgmma_wait),
      SYMBOL(tileir_check_block),
      SYMBOL(tileir_check_buffer),
      SYMBOL(tileir_check_shared),
      SYMBOL(tileir_check_global),
      SYMBOL(tileir_check_atomic),
      SYMBOL(tileir_check_atomic_end),
      SYMBOL(tileir_check_fence),
      SYMBOL(tileir_check_accumulator),
  };
}
