#include "wire/packet.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "wire/field.hpp"

namespace weft::wire {
namespace {

namespace bth {
using Opcode = FieldAt<0, 8>;
using Solicited = FieldAt<1, 1>;
using Migrated = FieldAt<1, 1, 1>;
using Pad = FieldAt<1, 2, 2>;
using Version = FieldAt<1, 4, 4>;
using Pkey = FieldAt<2, 16>;
using DestQp = FieldAt<5, 24>;
using AckRequest = FieldAt<8, 1>;
using Sequence = FieldAt<9, 24>;
}  // namespace bth

/// The extension headers, in the order in which they follow the BTH.
enum Extension : std::uint8_t {
  xrceth = 1,
  deth = 2,
  reth = 4,
  atomiceth = 8,
  aeth = 16,
  atomicacketh = 32,
  immdt = 64,
  ieth = 128,
};

constexpr auto header_sizes = [] {
  constexpr std::array sizes{4, 8, 16, 28, 4, 8, 4, 4};
  std::array<std::uint8_t, 256> table{};
  for (std::size_t set = 0; set < table.size(); ++set) {
    table[set] = bth_size;
    for (std::size_t bit = 0; bit < sizes.size(); ++bit)
      table[set] += (set >> bit & 1) * sizes[bit];
  }
  return table;
}();

struct Meaning {
  bool known = false;
  Operation operation{};
  std::uint8_t flags = 0;
  std::uint8_t extensions = 0;
};

constexpr std::uint8_t only = Run::first | Run::last;
constexpr std::uint8_t opcode_flags = only | Run::with_immediate | Run::with_invalidate;

/// By the opcode's low five bits.
constexpr auto meanings = [] {
  std::array<Meaning, 32> table{};
  for (const Operation operation : {Operation::send, Operation::write}) {
    const bool write = operation == Operation::write;
    const std::uint8_t start = write ? reth : 0;
    Meaning* const row = &table[write ? 0x06 : 0x00];
    row[0] = {true, operation, Run::first, start};
    row[1] = {true, operation, 0, 0};
    row[2] = {true, operation, Run::last, 0};
    row[3] = {true, operation, Run::last | Run::with_immediate, immdt};
    row[4] = {true, operation, only, start};
    row[5] = {true, operation, only | Run::with_immediate,
              static_cast<std::uint8_t>(start | immdt)};
  }
  table[0x0C] = {true, Operation::read, only, reth};
  table[0x0D] = {true, Operation::read_response, Run::first, aeth};
  table[0x0E] = {true, Operation::read_response, 0, 0};
  table[0x0F] = {true, Operation::read_response, Run::last, aeth};
  table[0x10] = {true, Operation::read_response, only, aeth};
  table[0x11] = {true, Operation::acknowledge, only, aeth};
  table[0x12] = {true, Operation::atomic_acknowledge, only, aeth | atomicacketh};
  table[0x13] = {true, Operation::compare_swap, only, atomiceth};
  table[0x14] = {true, Operation::fetch_add, only, atomiceth};
  table[0x16] = {true, Operation::send, Run::last | Run::with_invalidate, ieth};
  table[0x17] = {true, Operation::send, only | Run::with_invalidate, ieth};
  table[0x1D] = {true, Operation::atomic_write, only, reth};
  return table;
}();

/// The inverse: by operation, then by the flags that an opcode holds.
constexpr auto opcodes = [] {
  std::array<std::array<std::uint8_t, opcode_flags + 1>,
             static_cast<std::size_t>(Operation::atomic_acknowledge) + 1>
      table{};
  for (std::size_t code = 0; code < meanings.size(); ++code) {
    if (meanings[code].known)
      table[static_cast<std::size_t>(meanings[code].operation)][meanings[code].flags] = code;
  }
  return table;
}();

/// The opcode's high three bits, by Service.
constexpr std::array<std::uint8_t, 4> service_codes{0x00, 0x20, 0x60, 0xA0};

bool service_has(Service service, std::uint8_t code) {
  if (service == Service::ud) return code == 0x04 || code == 0x05;
  return service == Service::uc ? code <= 0x0B : meanings[code].known;
}

std::uint8_t extensions_of(Service service, const Meaning& meaning) {
  const bool names_srq = service == Service::xrc && !is_response(meaning.operation);
  return meaning.extensions | (service == Service::ud ? deth : 0) | (names_srq ? xrceth : 0);
}

/// Each field of the extension headers is declared here once, for both directions.
template <class Io, class Header>
void lay_out(Io io, std::uint8_t extensions, Header& run) {
  if ((extensions & xrceth) != 0) {
    io.template field<1, 24>(run.srq);
    io.at += 4;
  }
  if ((extensions & deth) != 0) {
    io.template field<0, 32>(run.qkey);
    io.template field<5, 24>(run.source_qp.value);
    io.at += 8;
  }
  if ((extensions & (reth | atomiceth)) != 0) {
    io.template field<0, 64>(run.reth.address);
    io.template field<8, 32>(run.reth.key);
  }
  if ((extensions & reth) != 0) {
    io.template field<12, 32>(run.reth.length);
    io.at += 16;
  }
  if ((extensions & atomiceth) != 0) {
    io.template field<12, 64>(run.operand);
    io.template field<20, 64>(run.compare);
  }
  if ((extensions & aeth) != 0) {
    io.template field<0, 8>(run.syndrome.value);
    io.template field<1, 24>(run.msn);
  }
  if ((extensions & atomicacketh) != 0) io.template field<4, 64>(run.operand);
  if ((extensions & immdt) != 0) io.bytes(0, &run.immediate, sizeof run.immediate);
  if ((extensions & ieth) != 0) io.template field<0, 32>(run.immediate);
}

std::uint32_t padding_for(std::uint32_t length) { return -length & 3; }

}  // namespace

Result<Packet, PacketError> parse_packet(std::span<const std::byte> bytes) {
  if (bytes.size() < bth_size + icrc_size) return fail(PacketError::truncated);
  const std::byte* const header = bytes.data();
  if (bth::Version::get(header) != 0) return fail(PacketError::unknown_version);
  // A limited member of the default partition may talk to us, a full one.
  if ((bth::Pkey::get(header) | 0x8000) != default_pkey) return fail(PacketError::wrong_pkey);

  const std::uint8_t code = bth::Opcode::get(header) & 0x1F;
  const auto* const found =
      std::find(service_codes.begin(), service_codes.end(), bth::Opcode::get(header) & 0xE0);
  const auto service = static_cast<Service>(found - service_codes.begin());
  if (found == service_codes.end() || !service_has(service, code))
    return fail(PacketError::unknown_opcode);
  const Meaning& meaning = meanings[code];
  const std::uint8_t extensions = extensions_of(service, meaning);
  const std::size_t overhead = header_sizes[extensions] + bth::Pad::get(header) + icrc_size;
  if (bytes.size() < overhead) return fail(PacketError::truncated);
  const std::size_t length = bytes.size() - overhead;
  if (bytes.size() % 4 != 0 || length > largest_mtu) return fail(PacketError::bad_length);

  Packet packet{{.service = service,
                 .operation = meaning.operation,
                 .flags = meaning.flags,
                 .dest_qp = {bth::DestQp::get(header)},
                 .psn = {bth::Sequence::get(header)},
                 .length = static_cast<std::uint32_t>(length),
                 .mtu = largest_mtu},
                header + header_sizes[extensions]};
  if (bth::AckRequest::get(header) != 0) packet.run.flags |= Run::ack_request;
  if (bth::Solicited::get(header) != 0) packet.run.flags |= Run::solicited;
  lay_out(FieldReader{header + bth_size}, extensions, packet.run);
  return packet;
}

PacketLayout::PacketLayout(const Run& packet) {
  const std::uint8_t code =
      opcodes[static_cast<std::size_t>(packet.operation)][packet.flags & opcode_flags];
  opcode_ = service_codes[static_cast<std::size_t>(packet.service)] | code;
  extensions_ = extensions_of(packet.service, meanings[code]);
  headers_ = header_sizes[extensions_];
  size_ = headers_ + packet.length + padding_for(packet.length) + icrc_size;
}

void PacketLayout::write(std::byte* into, const Run& packet) const {
  std::memset(into, 0, headers_);
  std::memset(into + headers_ + packet.length, 0, padding_for(packet.length));
  bth::Opcode::set(into, opcode_);
  bth::Solicited::set(into, packet.has(Run::solicited) ? 1 : 0);
  bth::Migrated::set(into, 1);
  bth::Pad::set(into, padding_for(packet.length));
  bth::Pkey::set(into, default_pkey);
  bth::DestQp::set(into, packet.dest_qp.value);
  bth::AckRequest::set(into, packet.has(Run::ack_request) ? 1 : 0);
  bth::Sequence::set(into, packet.psn.value);
  lay_out(FieldWriter{into + bth_size}, extensions_, packet);
}

}  // namespace weft::wire
