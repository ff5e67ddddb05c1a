#include "rsocket/table.hpp"

#include "rsocket/forks.hpp"

namespace weft::rs::table {
namespace {

struct Entry {
  UniqueFd number;
  std::shared_ptr<Socket> socket;
  bool inherited = false;
};

struct Table {
  std::mutex mutex;  // nothing else is locked under it
  std::atomic<bool> changing{false};
  std::vector<Entry> entries;
  /// A forked child must not destroy its parent's sockets.
  std::vector<std::shared_ptr<Socket>> abandoned;

  Entry* find(int number) {
    const bool known = number >= 0 && number < std::ssize(entries) && entries[number].socket;
    return known ? &entries[number] : nullptr;
  }
};

// It is never destroyed, because threads may use sockets while the process exits.
constinit std::atomic<Table*> existing{nullptr};

/// The lock, for a change.
class Changing {
 public:
  explicit Changing(Table& table) : table_(table), held_(table.mutex) { table_.changing = true; }
  ~Changing() { table_.changing = false; }

 private:
  Table& table_;
  std::lock_guard<std::mutex> held_;
};

Table& the_table() {
  if (existing == nullptr) {
    auto fresh = std::make_unique<Table>();
    if (Table* none = nullptr; existing.compare_exchange_strong(none, fresh.get()))
      return *fresh.release();
  }
  return *existing;
}

/// Null before the first socket.
Table* existing_table() {
  notice_fork();
  return existing;
}

}  // namespace

void mark_inherited() {
  Table* const table = existing;
  if (table == nullptr) return;
  if (table->changing) return existing.store(nullptr);
  std::construct_at(&table->mutex);
  for (Entry& entry : table->entries) entry.inherited = true;
}

int add(UniqueFd number, std::shared_ptr<Socket> socket) {
  Table& table = the_table();
  const int index = number.number();
  Entry entry{std::move(number), std::move(socket)};
  {
    const Changing held(table);
    if (index >= std::ssize(table.entries)) table.entries.resize(index + 1);
    std::swap(table.entries[index], entry);
    if (entry.inherited && entry.socket) table.abandoned.push_back(std::move(entry.socket));
  }
  // If there was an entry, the program ended it with close and not rclose. The number is not its.
  entry.number.release();
  if (entry.socket) entry.socket->close();
  return index;
}

std::shared_ptr<Socket> find(int number) {
  Table* const table = existing_table();
  if (table == nullptr) return nullptr;
  const std::lock_guard held(table->mutex);
  const Entry* const entry = table->find(number);
  return entry != nullptr && !entry->inherited ? entry->socket : nullptr;
}

Result<std::shared_ptr<Socket>> remove(int number) {
  Table* const table = existing_table();
  if (table == nullptr) return fail(EBADF);
  UniqueFd closed_after_unlocking;
  const Changing held(*table);
  Entry* const entry = table->find(number);
  if (entry == nullptr) return fail(EBADF);
  if (entry->inherited) table->abandoned.push_back(std::move(entry->socket));
  closed_after_unlocking = std::move(entry->number);
  return std::move(entry->socket);
}

}  // namespace weft::rs::table
