// Tells the versions apart, and knows version 3 (RFC 1813).
#include "protocols/rpcrdma/nfs.hpp"

#include "protocols/rpcrdma/nfs4.hpp"

namespace weft::rpcrdma {
namespace {

constexpr std::uint32_t nfs_program = 100003;
constexpr std::uint32_t compound = 1;

enum class Nfs3 : std::uint32_t {
  readlink = 5,
  read = 6,
  write = 7,
  symlink = 10,
  readdir = 16,
  readdirplus = 17,
};

constexpr std::size_t attributes_size = 84;
/// Above any result without its data, path or entries. The longest, CREATE's, has 280 bytes.
constexpr std::size_t fixed_results = 320;

void skip_settable_attributes(XdrReader& in) {
  constexpr std::uint32_t client_time = 2;
  for (const int size : {4, 4, 4, 8}) {  // mode, uid, gid, size
    if (in.boolean()) in.take(size);
  }
  for (int times = 0; times < 2; ++times) {
    if (in.word() == client_time) in.hyper();
  }
}

CallPlan plan_with_data(XdrReader& in) {
  const Range data = in.opaque_start();
  in.take(padded(data.length));
  return {.argument = data, .rest = fixed_results};
}

CallPlan plan_version_3(Nfs3 procedure, XdrReader& in) {
  switch (procedure) {
    case Nfs3::read:
      in.opaque();  // file handle
      in.hyper();   // offset
      return {.result = in.word(), .rest = fixed_results};
    case Nfs3::write:
      in.opaque();
      in.take(16);  // offset, count, stability
      return plan_with_data(in);
    case Nfs3::symlink:
      in.opaque();
      in.opaque();  // name
      skip_settable_attributes(in);
      return plan_with_data(in);
    case Nfs3::readlink:
    case Nfs3::readdir:
    case Nfs3::readdirplus:
      // A path has no limit, and servers differ in what they count against that of a listing.
      return {};
  }
  return {.rest = fixed_results};
}

std::vector<Range> find_version_3_results(Nfs3 procedure, XdrReader& in) {
  if (procedure != Nfs3::read && procedure != Nfs3::readlink) return {};
  if (in.word() != nfs_ok) return {};
  if (in.boolean()) in.take(attributes_size);
  if (procedure == Nfs3::read) in.take(8);  // count, end of file
  const Range data = in.opaque_start();
  if (!in) return {};
  return {data};
}

bool is_version_3(const Procedure& procedure) {
  return procedure.program == nfs_program && procedure.version == 3;
}

bool is_compound(const Procedure& procedure) {
  return procedure.program == nfs_program && procedure.version == 4 && procedure.number == compound;
}

CallPlan plan(const Procedure& procedure, XdrReader& in) {
  if (is_version_3(procedure)) return plan_version_3(Nfs3{procedure.number}, in);
  if (is_compound(procedure)) return plan_compound(in);
  return {};
}

std::vector<Range> find(const Procedure& procedure, XdrReader& in, std::size_t wanted) {
  if (is_version_3(procedure)) return find_version_3_results(Nfs3{procedure.number}, in);
  if (is_compound(procedure)) return find_compound_results(in, wanted);
  return {};
}

}  // namespace

const Binding nfs_binding{plan, find};

bool needs_reply_cache(const Procedure& procedure, XdrReader& arguments) {
  if (!is_compound(procedure)) return procedure.number != 0;
  arguments.opaque();  // tag
  const std::uint32_t minor_version = arguments.word();
  return minor_version == 0;
}

}  // namespace weft::rpcrdma
