#include "middleware.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/formats/record.hpp"
#include "base/text.hpp"
#include "variables.hpp"
#include "words.hpp"

namespace weft::cli {
namespace {

constexpr std::string_view rdma_only = "rdma-only";

struct Choice {
  const char* name;
  const char* value;
};

constexpr std::array rdma_only_choices{
    Choice{"UCX_TLS", "rc_verbs,ud_verbs,self"},
    // UCX 1.22's other fence reads through a key that only mlx5's own transports make.
    Choice{"UCX_FENCE_MODE", "weak"},
    Choice{"OMPI_MCA_pml", "ucx"},
    Choice{"OMPI_MCA_osc", "ucx"},
    Choice{"OMPI_MCA_btl", "self"},
    // Otherwise Open MPI offers UCX only Mellanox's devices.
    Choice{"OMPI_MCA_pml_ucx_devices", "any"},
    Choice{"OMPI_MCA_pml_ucx_tls", "any"},
    Choice{"MPIR_CVAR_NOLOCAL", "1"},
    Choice{"FI_PROVIDER", "verbs,ofi_rxm"},
    Choice{"GLOO_DEVICE_TRANSPORT", "IBVERBS"},
    Choice{"NCCL_NET", "IB"},
    Choice{"NCCL_P2P_DISABLE", "1"},
    Choice{"NCCL_SHM_DISABLE", "1"},
};

/// A variable whose value names the variables that mpirun gives to ranks on other hosts. MPICH's
/// launcher and Slurm give them all.
struct ForwardingList {
  const char* name;
  const char* separator;
  const char* if_unset;
};

// The public list, mca_base_env_list, would make mpirun refuse the user's -x.
constexpr ForwardingList open_mpi_4_list{"OMPI_MCA_mca_base_env_list_internal", ";", ""};
constexpr ForwardingList open_mpi_5_list{"PMIX_MCA_pmdl_ompi_include_envars", ",", "OMPI_*"};

/// Open MPI 4 keeps the -x lines of such a file in its list, which ours would replace.
bool has_tuning_file(const std::vector<std::string>& command) {
  return !variable("OMPI_MCA_mca_base_envar_file_prefix").empty() ||
         std::ranges::any_of(
             command, [](const std::string& word) { return word == "--tune" || word == "-tune"; });
}

/// Those that name files and sockets of one run mean nothing on another host, and stay here. The
/// journal's goes, since a rank that cannot reach it puts its findings into its own status.
std::vector<std::string> names_for_far_ranks(bool with_choices) {
  std::vector<std::string> names{"LD_PRELOAD", "LD_LIBRARY_PATH", "ASAN_OPTIONS"};
  for (const Setting& setting : setting_table()) {
    if (!variable(setting.variable.data()).empty()) names.emplace_back(setting.variable);
  }
  if (!variable(journal_variable).empty()) names.emplace_back(journal_variable);
  if (!with_choices) return names;
  for (const Choice& choice : rdma_only_choices) {
    if (!std::string_view(choice.name).starts_with("OMPI_")) names.emplace_back(choice.name);
  }
  return names;
}

Assignment extended(const ForwardingList& list, const std::vector<std::string>& names) {
  const char* const before = std::getenv(list.name);
  std::vector<std::string> entries =
      split(before != nullptr ? before : list.if_unset, list.separator);
  for (const std::string& name : names) {
    if (std::ranges::count(entries, name) == 0) entries.push_back(name);
  }
  return {list.name, join(entries, list.separator)};
}

}  // namespace

Option rdma_only_option() {
  return {rdma_only, "",
          "Set the variables that leave UCX, Open MPI, MPICH, libfabric, Gloo and NCCL no "
          "transport but RDMA; those that are set already stay"};
}

std::vector<Assignment> middleware_variables(const Invocation& invocation) {
  const bool with_choices = invocation.has_flag(rdma_only);
  std::vector<Assignment> result;
  for (const auto& [name, value] : rdma_only_choices) {
    if (with_choices && std::getenv(name) == nullptr) result.push_back({name, value});
  }
  const std::vector<std::string> names = names_for_far_ranks(with_choices);
  if (!has_tuning_file(invocation.operands)) result.push_back(extended(open_mpi_4_list, names));
  result.push_back(extended(open_mpi_5_list, names));
  return result;
}

}  // namespace weft::cli
